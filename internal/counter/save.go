package counter

import (
	"math/bits"
	"slices"

	"extauthz/internal/meter"
)

// markUnsaved notes a change that the disk lacks. The notes take a bit for each
// entry, so they stay bounded however long the disk is away.
func (t *Table) markUnsaved(s *shard, position int, count *meter.Count) {
	if !t.options.Save {
		return
	}
	e := s.at(position)
	if count.Limit.Algorithm.Drains() && slices.ContainsFunc(count.Cells, func(c meter.Cell) bool { return c.Refunded > 0 }) {
		e.flags |= refunded
	}
	if e.flags&unsaved == 0 {
		e.flags |= unsaved
		s.noteUnsaved(position)
	}
}

func (s *shard) noteUnsaved(position int) {
	for len(s.unsaved) <= position/64 {
		s.unsaved = append(s.unsaved, 0)
	}
	s.unsaved[position/64] |= 1 << (position % 64)
}

// Unsaved is Page for what has changed since it was last returned. The table
// must have Options.Save. Its records are for Restore, in the order given.
func (t *Table) Unsaved(now meter.Time, from Cursor, records []byte, size int) ([]byte, Cursor) {
	var last chain
	for visits := size/8 + 1; !from.Done() && len(records) < size && visits > 0; {
		from = t.walkUnsaved(from, func(s *shard, e *entry) bool {
			records = t.appendUnsaved(now, s, e, &last, records)
			visits--
			return len(records) < size
		})
	}
	return records, from
}

// walkUnsaved is walk for the unsaved entries among 64 neighbours.
func (t *Table) walkUnsaved(from Cursor, visit func(*shard, *entry) bool) Cursor {
	s := &t.shards[from.Shard]
	s.mu.Lock()
	defer s.unlock()
	word := len(s.unsaved) - 1
	if from.Left > 0 {
		word = min(word, int(from.Left-1)/64)
	}
	for word >= 0 && s.unsaved[word] == 0 {
		word--
	}
	if word < 0 {
		return Cursor{Shard: from.Shard + 1}
	}
	for set := &s.unsaved[word]; *set != 0; {
		var room [warmBatch]place
		places := room[:0]
		for rest := *set; rest != 0 && len(places) < warmBatch; rest &= rest - 1 {
			if position := word*64 + bits.TrailingZeros64(rest); position < s.len {
				places = append(places, place{s, position})
			} else {
				*set &^= 1 << (position % 64)
			}
		}
		warmPlaces(places)
		for _, p := range places {
			*set &^= 1 << (p.position % 64)
			if e := s.at(p.position); e.flags&unsaved != 0 && !visit(s, e) {
				return Cursor{Shard: from.Shard, Left: uint32(word+1) * 64}
			}
		}
	}
	if word == 0 {
		return Cursor{Shard: from.Shard + 1}
	}
	return Cursor{Shard: from.Shard, Left: uint32(word) * 64}
}

// appendUnsaved appends a window's changed cells, or a whole bucket: marks merge
// by maximum, which would undo a refund, so a bucket's last record stands alone.
func (t *Table) appendUnsaved(now meter.Time, s *shard, e *entry, last *chain, records []byte) []byte {
	switch count := t.current(now, s, e); {
	case !count.Limit.Algorithm.Drains():
		records = last.appendFlagged(records, &e.key, count, meter.Unsaved)
		t.store(s, e, count)
	case !count.Empty():
		records = last.appendRecord(records, &e.key, count, Everything)
	case e.flags&refunded != 0:
		records = appendBareRecord(records, &e.key)
	}
	e.flags &^= unsaved | refunded
	return records
}

// Pass says which records Restore takes.
type Pass uint8

// Records are restored in two passes, so that quotas have the first claim to memory.
const (
	Quotas Pass = iota
	Others
)

// Restore is Merge for a table that is not in use yet, and for records from Page
// and Unsaved in the order that they were made. It never passes the table's bound.
// It reports whether it left any record for another pass.
func (t *Table) Restore(now meter.Time, message []byte, pass Pass) (left bool, err error) {
	err = t.eachRecord(message, func(s *shard, r *record) {
		bare := !r.limit.Algorithm.Valid()
		if !bare && (r.limit.Period.Duration() >= meter.QuotaPeriod) != (pass == Quotas) {
			left = true
			return
		}
		if bare || r.limit.Algorithm.Drains() {
			// A bare record comes by in both passes, and must not undo the first.
			if e := s.find(&r.key); e != nil && (pass == Quotas || s.load(e, &s.scratch).Limit.Period.Duration() < meter.QuotaPeriod) {
				t.remove(s, s.position(&r.key))
			}
		}
		if !bare {
			t.restoreLocked(now, s, r)
		}
	})
	return left, err
}

func (t *Table) restoreLocked(now meter.Time, s *shard, r *record) {
	position, count := t.mergeLocked(now, s, r, false)
	if position == nowhere {
		return
	}
	count.Unflag(meter.Unsaved)
	t.store(s, s.at(position), count)
	for t.bytes.Load() > t.options.MaxBytes && s.find(&r.key) != nil {
		if !t.evict(now, s) {
			t.remove(s, s.position(&r.key))
			t.unmerged.Add(1)
		}
	}
}
