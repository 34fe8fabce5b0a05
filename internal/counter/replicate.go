package counter

import (
	"math/bits"
	"slices"

	"extauthz/internal/meter"
)

// Filter picks the cells that go into a record.
type Filter func(*meter.Cell) bool

// Everything is the Filter that picks every cell.
func Everything(*meter.Cell) bool { return true }

// Touched is the Filter that picks the cells that this node changed.
func Touched(cell *meter.Cell) bool { return cell.Flags&meter.Touched != 0 }

func (t *Table) enqueue(s *shard, e *entry) {
	if e.flags&queued != 0 {
		return
	}
	e.flags |= queued
	if s.dirty = append(s.dirty, e.key); len(s.dirty) == 1 {
		t.dirty[e.key[0]/64].Or(1 << (e.key[0] % 64))
	}
}

// Drain appends a record of each change not yet announced. Whenever that takes
// records past size, it hands them to flush and carries on with what flush
// returns. flush runs under a lock, and must not use the table.
func (t *Table) Drain(now meter.Time, records []byte, size int, flush func([]byte) []byte) []byte {
	for word := range t.dirty {
		for set := t.dirty[word].Swap(0); set != 0; set &= set - 1 {
			s := &t.shards[word*64+bits.TrailingZeros64(set)]
			s.mu.Lock()
			for keys := range slices.Chunk(s.dirty, warmBatch) {
				records = t.drainLocked(now, s, keys, records, size, flush)
			}
			s.dirty = s.dirty[:0]
			s.unlock()
		}
	}
	return records
}

func (t *Table) drainLocked(now meter.Time, s *shard, keys []Key, records []byte, size int, flush func([]byte) []byte) []byte {
	var batch [warmBatch]*Key
	for i := range keys {
		batch[i] = &keys[i]
	}
	t.warmLocked(batch[:len(keys)])
	for i := range keys {
		if e := s.find(&keys[i]); e != nil && e.flags&queued != 0 {
			e.flags &^= queued
			count := t.current(now, s, e)
			records = appendFlagged(records, &e.key, count, meter.Dirty)
			t.store(s, e, count)
		}
		if len(records) >= size {
			records = flush(records)
		}
	}
	return records
}

// Page appends records from a cursor onwards, until they pass size or the table
// ends. A walk from the zero Cursor until Done meets every key that was in the
// table throughout, some perhaps twice.
func (t *Table) Page(now meter.Time, from Cursor, keep Filter, records []byte, size int) ([]byte, Cursor) {
	// A page that finds little to send must not keep its goroutine for long.
	for visits := size/8 + 1; !from.Done() && len(records) < size && visits > 0; {
		from = t.walk(from, func(s *shard, position int) bool {
			e := s.at(position)
			records = appendRecord(records, &e.key, t.current(now, s, e), keep)
			visits--
			return len(records) < size
		})
	}
	return records, from
}

// Merge takes in the records among the fields of a message. After an error, the
// records before it have been merged.
func (t *Table) Merge(now meter.Time, message []byte) error {
	return t.merge(now, message, nil)
}

// MergeOutcome is Merge for the outcome of a peer's round. It also confirms this
// node's spending in the records, and lifts holds up to the ticket.
func (t *Table) MergeOutcome(now meter.Time, message []byte, ticket Ticket) error {
	return t.merge(now, message, &ticket)
}

func (t *Table) merge(now meter.Time, message []byte, outcome *Ticket) error {
	return t.eachRecord(message, func(r *record) {
		s := t.shard(&r.key)
		s.mu.Lock()
		defer s.unlock()
		if r.limit.Algorithm.Valid() {
			if e, count := t.mergeLocked(now, s, r, outcome != nil); e != nil {
				t.store(s, e, count)
				t.markUnsaved(s, e, count)
			}
		}
		if outcome != nil {
			s.lift(&r.key, *outcome)
		}
	})
}

// mergeLocked returns the merged count for its caller to store, or no entry if it is not kept.
func (t *Table) mergeLocked(now meter.Time, s *shard, r *record, confirm bool) (*entry, *meter.Count) {
	e, view, count := s.find(&r.key), t.View(), &s.incoming
	if e == nil {
		count.Reset(r.limit)
	} else {
		count = t.current(now, s, e)
	}
	if count.Merge(now, view, r.limit, r.mark, r.cells) && r.limit.Algorithm == meter.Concurrent {
		t.freed.Add(1)
	}
	if confirm {
		count.Confirm(view, r.cells)
	}
	if e == nil {
		// What has expired on its way must not displace a live key.
		if count.Advance(now, view); count.Empty() {
			return nil, nil
		}
		if t.full() && !t.evict(now, s) && r.key != overflowKey(r.key, r.limit) {
			t.unmerged.Add(1)
			return nil, nil
		}
		e = t.insert(s, &r.key)
	}
	return e, count
}
