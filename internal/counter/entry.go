package counter

import (
	"math"
	"unsafe"

	"extauthz/internal/meter"
)

// entry is one key in 64 bytes and no pointers, so the collector skips it. A
// count of one modest cell, which is what a key seen once has, fits inside.
// Any other is kept among its shard's large counts.
type entry struct {
	key        Key
	born, last meter.Time
	node       meter.NodeID
	amount     uint32
	periods    uint32
	// spent is the entry's position when it is large.
	spent     uint32
	confirmed uint32
	// extra is a window's Recent, or a bucket's Burst and zero.
	extra     [2]uint32
	unit      meter.Unit
	algorithm meter.Algorithm
	cellFlags meter.Flags
	flags     entryFlags
}

type entryFlags uint8

const (
	large entryFlags = 1 << iota
	// queued entries are on their shard's list of keys to announce.
	queued
	// refusing entries refused the latest call that they saw.
	refusing
	// unsaved entries have changed since they were last saved.
	unsaved
	// refunded entries are buckets with an unsaved refund. They outlast being empty,
	// or the disk would keep the debt.
	refunded
)

// What the table's bound counts. An entry's share of the index varies with how
// full that is, and it may have a pointer to a large count; this is the most.
const (
	entryBytes = int64(unsafe.Sizeof(entry{})) + 12 + 8
	largeBytes = int64(unsafe.Sizeof(largeCount{}))
	cellBytes  = int64(unsafe.Sizeof(meter.Cell{}))
)

type largeCount struct {
	meter.Count
	// charged is what the table's size holds for this count.
	charged int64
}

// load returns the count of e: its large one, or else a copy in scratch.
func (s *shard) load(e *entry, scratch *meter.Count) *meter.Count {
	if e.flags&large != 0 {
		return &(*s.largeAt(e.spent)).Count
	}
	scratch.Reset(meter.Limit{
		Amount:    uint64(e.amount),
		Period:    meter.Period{Count: e.periods, Unit: e.unit},
		Algorithm: e.algorithm,
	})
	if e.algorithm.Drains() {
		scratch.Limit.Burst = uint64(e.extra[0])
	} else {
		scratch.Recent = [2]uint64{uint64(e.extra[0]), uint64(e.extra[1])}
	}
	if e.spent > 0 {
		scratch.Cells = append(scratch.Cells, meter.Cell{
			Born: e.born, Last: e.last, Node: e.node,
			Spent: uint64(e.spent), Confirmed: uint64(e.confirmed), Flags: e.cellFlags,
		})
		scratch.Recount()
	}
	return scratch
}

// store writes back what load returned, and returns the change in bytes.
func (s *shard) store(e *entry, count *meter.Count) int64 {
	if e.flags&large == 0 {
		if fitsInside(count) {
			e.pack(count)
			return 0
		}
		s.enlarge(e, count)
	}
	kept := *s.largeAt(e.spent)
	before := kept.charged
	kept.charged = largeBytes + int64(kept.Trim())*cellBytes
	return kept.charged - before
}

func fitsInside(c *meter.Count) bool {
	if len(c.Cells) > 1 || c.Mark != (meter.Mark{}) || max(c.Limit.Amount, c.Limit.Burst, c.Recent[0], c.Recent[1]) > math.MaxUint32 {
		return false
	}
	return len(c.Cells) == 0 || c.Cells[0].Refunded == 0 && c.Cells[0].Spent > 0 && c.Cells[0].Spent <= math.MaxUint32
}

func (e *entry) pack(c *meter.Count) {
	var cell meter.Cell
	if len(c.Cells) > 0 {
		cell = c.Cells[0]
	}
	e.born, e.last, e.node, e.cellFlags = cell.Born, cell.Last, cell.Node, cell.Flags
	e.spent, e.confirmed = uint32(cell.Spent), uint32(cell.Confirmed)
	e.extra = [2]uint32{uint32(c.Recent[0]), uint32(c.Recent[1])}
	if c.Limit.Algorithm.Drains() {
		e.extra = [2]uint32{uint32(c.Limit.Burst)}
	}
	e.amount, e.algorithm = uint32(c.Limit.Amount), c.Limit.Algorithm
	e.periods, e.unit = c.Limit.Period.Count, c.Limit.Period.Unit
}

// release frees the large count of e, if it has one, and returns the bytes freed.
func (s *shard) release(e *entry) int64 {
	if e.flags&large == 0 {
		return 0
	}
	return s.detach(e).charged
}

func (s *shard) enlarge(e *entry, count *meter.Count) {
	s.attach(e, s.position(&e.key), &largeCount{Count: count.Clone()})
}

func (s *shard) largeAt(position uint32) **largeCount {
	return &s.chunks[position/chunkSize].large[position%chunkSize]
}

func (s *shard) attach(e *entry, position int, count *largeCount) {
	if c := &s.chunks[position/chunkSize]; c.large == nil {
		c.large = new([chunkSize]*largeCount)
	}
	e.flags, e.spent = e.flags|large, uint32(position)
	*s.largeAt(e.spent) = count
}

func (s *shard) detach(e *entry) (count *largeCount) {
	e.flags &^= large
	at := s.largeAt(e.spent)
	count, *at = *at, nil
	return count
}
