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

func (t *Table) enqueue(s *shard, position int) {
	if e := s.at(position); e.flags&queued == 0 {
		e.flags |= queued
		if len(s.dirty) == 0 {
			t.dirty.Or(1 << e.key.shard())
		}
		s.noteQueued(position)
	}
}

func (s *shard) noteQueued(position int) { s.dirty = append(s.dirty, uint32(position)) }

// Drain appends a record of each change not yet announced. Whenever that takes
// records past size, it hands them to flush and carries on with what flush
// returns. flush runs under a lock, and must not use the table.
func (t *Table) Drain(now meter.Time, records []byte, size int, flush func([]byte) []byte) []byte {
	var last chain
	tell := func(s *shard, e *entry) {
		count := t.current(now, s, e)
		records = last.appendFlagged(records, &e.key, count, meter.Dirty)
		if t.store(s, e, count); len(records) >= size {
			records, last = flush(records), chain{}
		}
	}
	for set := t.dirty.Swap(0); set != 0; set &= set - 1 {
		t.shards[bits.TrailingZeros64(set)].dequeue(tell)
	}
	return records
}

// dequeue visits the queued entries under the shard's lock.
func (s *shard) dequeue(visit func(*shard, *entry)) {
	s.mu.Lock()
	defer s.unlock()
	for positions := range slices.Chunk(s.dirty, warmBatch) {
		var room [warmBatch]place
		places := room[:0]
		for _, position := range positions {
			if int(position) < s.len {
				places = append(places, place{s, int(position)})
			}
		}
		warmPlaces(places)
		for _, p := range places {
			if e := s.at(p.position); e.flags&queued != 0 {
				e.flags &^= queued
				visit(s, e)
			}
		}
	}
	s.dirty = s.dirty[:0]
}

// Page appends records from a cursor onwards, until they pass size or the table
// ends. A walk from the zero Cursor until Done meets every key that was in the
// table throughout, some perhaps twice.
func (t *Table) Page(now meter.Time, from Cursor, keep Filter, records []byte, size int) ([]byte, Cursor) {
	var last chain
	// A page that finds little to send must not keep its goroutine for long.
	for visits := size/8 + 1; !from.Done() && len(records) < size && visits > 0; {
		from = t.walk(from, func(s *shard, position int) bool {
			e := s.at(position)
			records = last.appendRecord(records, &e.key, t.current(now, s, e), keep)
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
	return t.eachRecord(message, func(s *shard, r *record) {
		if r.limit.Algorithm.Valid() {
			if position, count := t.mergeLocked(now, s, r, outcome != nil); position != nowhere {
				t.store(s, s.at(position), count)
				t.markUnsaved(s, position, count)
			}
		}
		if outcome != nil {
			s.lift(&r.key, *outcome)
		}
	})
}

// mergeLocked returns the merged count for its caller to store, or nowhere if it is not kept.
func (t *Table) mergeLocked(now meter.Time, s *shard, r *record, confirm bool) (int, *meter.Count) {
	position, view, count := s.position(&r.key), t.View(), &s.incoming
	if position == nowhere {
		count.Reset(r.limit)
	} else {
		count = t.current(now, s, s.at(position))
	}
	if count.Merge(now, view, r.limit, r.mark, r.cells) && r.limit.Algorithm == meter.Concurrent {
		t.freed.Add(1)
	}
	if confirm {
		count.Confirm(view, r.cells)
	}
	if position == nowhere {
		// What has expired on its way must not displace a live key.
		if count.Advance(now, view); count.Empty() {
			return nowhere, nil
		}
		if t.full(s) && !t.evict(now, s) && r.key != overflowKey(r.key, r.limit) {
			t.unmerged.Add(1)
			return nowhere, nil
		}
		position = t.insert(s, &r.key)
	}
	return position, count
}
