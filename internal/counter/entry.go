package counter

import (
	"math"
	"unsafe"

	"extauthz/internal/meter"
)

// entry is one key in 64 bytes and no pointers, so the collector skips it. A
// count of one modest cell, which is what a key seen once has, fits inside.
// Any other is large, and has a block.
type entry struct {
	key        Key
	born, last meter.Time
	node       meter.NodeID
	amount     uint32
	periods    uint32
	spent      uint32
	confirmed  uint32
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
	// queued entries are on their shard's list to announce.
	queued
	// refusing entries refused the latest call that they saw.
	refusing
	// unsaved entries have changed since they were last saved.
	unsaved
	// refunded entries are buckets with an unsaved refund. They outlast being empty,
	// or the disk would keep the debt.
	refunded
)

// entryBytes is what the table's bound counts for an entry, besides any block. Its share
// of the index varies with how full that is; this is the most.
const entryBytes = int64(unsafe.Sizeof(entry{})) + 12

// scratch is where a count is worked on. The small one has memory of its own, and the large
// one borrows a block's.
type scratch struct{ small, large meter.Count }

// load returns the count of e. Changes to it must be stored before the shard is unlocked.
func (s *shard) load(e *entry, into *scratch) *meter.Count {
	if e.flags&large != 0 {
		b := s.block(e)
		into.large.Resume(&b.header().Head, b.cells(), int(e.extra[0]), int(e.extra[1]))
		return &into.large
	}
	count := &into.small
	count.Reset(meter.Limit{
		Amount:    uint64(e.amount),
		Period:    meter.Period{Count: e.periods, Unit: e.unit},
		Algorithm: e.algorithm,
	})
	if e.algorithm.Drains() {
		count.Limit.Burst = uint64(e.extra[0])
	} else {
		count.Recent[0], count.Recent[1] = uint64(e.extra[0]), uint64(e.extra[1])
	}
	if e.spent > 0 {
		cell := count.Only()
		cell.Born, cell.Last, cell.Node, cell.Flags = e.born, e.last, e.node, e.cellFlags
		cell.Spent, cell.Confirmed = uint64(e.spent), uint64(e.confirmed)
		count.Recount()
	}
	return count
}

// store writes back what load returned, and returns the change in bytes. The count can
// still be read afterwards.
func (s *shard) store(e *entry, count *meter.Count) (grown int64) {
	var b block
	if e.flags&large != 0 {
		b = s.block(e)
	} else if fitsInside(count) {
		e.pack(count)
		return 0
	}
	n, from := len(count.Cells), 0
	if b != nil && endTogether(b.cells(), count.Cells) && len(b.cells()) <= 4*n+4 {
		from = len(b.cells()) - cap(count.Cells)
	} else {
		before := b.bytes()
		b = s.attach(e, n+n/8)
		copy(b.cells(), count.Cells)
		grown = b.bytes() - before
	}
	b.header().Head = count.Head
	e.extra[0], e.extra[1] = uint32(from), uint32(from+n)
	return grown
}

// endTogether reports whether cells still lie in the memory that they were lent.
func endTogether(memory, cells []meter.Cell) bool {
	return cap(cells) > 0 && cap(cells) <= len(memory) && &cells[:cap(cells)][cap(cells)-1] == &memory[len(memory)-1]
}

func fitsInside(c *meter.Count) bool {
	if len(c.Cells) > 1 || c.Mark != (meter.Mark{}) || max(c.Limit.Amount, c.Limit.Burst, c.Recent[0], c.Recent[1]) > math.MaxUint32 {
		return false
	}
	return len(c.Cells) == 0 || c.Cells[0].Refunded == 0 && c.Cells[0].Spent > 0 && c.Cells[0].Spent <= math.MaxUint32
}

func (e *entry) pack(c *meter.Count) {
	cell := &meter.Cell{}
	if len(c.Cells) > 0 {
		cell = &c.Cells[0]
	}
	e.born, e.last, e.node, e.cellFlags = cell.Born, cell.Last, cell.Node, cell.Flags
	e.spent, e.confirmed = uint32(cell.Spent), uint32(cell.Confirmed)
	e.extra[0], e.extra[1] = uint32(c.Recent[0]), uint32(c.Recent[1])
	if c.Limit.Algorithm.Drains() {
		e.extra[0], e.extra[1] = uint32(c.Limit.Burst), 0
	}
	e.amount, e.algorithm = uint32(c.Limit.Amount), c.Limit.Algorithm
	e.periods, e.unit = c.Limit.Period.Count, c.Limit.Period.Unit
}
