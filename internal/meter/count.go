package meter

import (
	"math"
	"time"
)

const never = Time(math.MaxInt64)

// Count is all that a node knows of the spending on one key. Advance must
// bring it up to date before any other method is given a later time.
type Count struct {
	Head
	// Cells is sorted by Born, then Node. After changing it, call Recount.
	Cells []Cell
	// whole is the memory that Cells lies in, in which expired cells leave a gap at the start.
	whole []Cell
}

// Head is a Count without its cells. It holds no pointer.
type Head struct {
	// Limit is the one last applied. It says how cells expire, so a node needs
	// no rules to keep a count for its peers.
	Limit Limit
	// Mark stands for the cells of a bucket that have been folded away.
	Mark Mark
	// Recent is what this node spent on a window in the latest two epochs.
	Recent [2]uint64

	// reserve is Mark.Full as it would be had every peer spent as this node did.
	reserve Time
	// refunded is when the latest refund in the mark was born.
	refunded Time
	// The running totals of a window, and the earliest time that a cell expires.
	net, unconfirmed uint64
	next             Time
	// No cell that was born before these has the flag.
	dirty, unsaved Time
}

// Reset empties c and keeps its memory.
func (c *Count) Reset(limit Limit) {
	c.Head = Head{}
	c.Limit, c.next, c.dirty, c.unsaved, c.Cells = limit, never, never, never, c.whole[:0]
}

// Resume makes c the count that has a head, and whose cells are memory[from:to]. It works
// on them in place, until it outgrows the memory.
func (c *Count) Resume(head *Head, memory []Cell, from, to int) {
	c.Head = *head
	c.Cells, c.whole = memory[from:to], memory
}

// Empty reports whether nothing would be lost by forgetting c.
func (c *Count) Empty() bool { return len(c.Cells) == 0 && c.Mark == Mark{} }

// Recount works out the running totals from the cells.
func (c *Count) Recount() {
	c.net, c.unconfirmed, c.next = 0, 0, never
	for i := range c.Cells {
		cell := &c.Cells[i]
		c.net = Sum(c.net, cell.net())
		c.unconfirmed = Sum(c.unconfirmed, cell.unconfirmed())
		c.next = min(c.next, c.expiry(cell))
		c.flag(cell, cell.Flags)
	}
}

// Advance forgets what no longer counts at now.
func (c *Count) Advance(now Time, view *View) {
	switch {
	case c.Limit.Algorithm.Drains():
		c.advanceBucket(now, view)
	case now >= c.next:
		c.expire(now)
	}
}

// Apply makes limit the one in force. What was spent stays spent, unless it was
// counted under another Identity, as only a faulty record can bring about.
func (c *Count) Apply(now Time, view *View, limit Limit) {
	old := c.Limit
	if limit == old {
		return
	}
	if limit.Identity() != old.Identity() {
		c.Reset(limit)
		return
	}
	if limit.Algorithm.Drains() && limit.Amount != old.Amount {
		c.changeRate(now, view, limit)
	}
	c.Limit = limit
	if limit.Period != old.Period {
		c.Recount()
	}
}

// Used is how much counts against the limit at now.
func (c *Count) Used(now Time, view *View) uint64 {
	if c.Limit.Algorithm.Drains() {
		return c.debt(now, c.fold(view, len(c.Cells)).full)
	}
	return c.net
}

// Room is what a limit of the given capacity admits at now.
func (c *Count) Room(now Time, view *View, capacity uint64) Room {
	if c.Limit.Algorithm.Drains() {
		return c.bucketRoom(now, view, capacity)
	}
	return c.windowRoom(view, capacity)
}

// Wait is the time until Room's Total reaches need, if nothing more is spent.
// It reports false if that time never comes.
func (c *Count) Wait(now Time, view *View, capacity, need uint64) (time.Duration, bool) {
	if need > capacity {
		return 0, false
	}
	if c.Limit.Algorithm.Drains() {
		return c.bucketWait(now, view, capacity, need), true
	}
	return c.windowWait(now, view, capacity, need), true
}

// Spend charges n, whether or not it fits.
func (c *Count) Spend(now Time, view *View, n uint64) {
	if c.Limit.Algorithm.Drains() {
		c.spendBucket(now, view, n)
	} else {
		c.spendWindow(now, view, n)
	}
}

// Refund gives back up to n. On a window, two nodes that refund at the same
// moment may pick the same spending, and then only one refund counts.
func (c *Count) Refund(now Time, view *View, n uint64) {
	if c.Limit.Algorithm.Drains() {
		c.refundBucket(now, view, n)
		return
	}
	for i := len(c.Cells) - 1; i >= 0 && n > 0; i-- {
		cell := &c.Cells[i]
		if part := min(n, cell.net()); part > 0 {
			cell.Refunded += part
			c.flag(cell, changedHere)
			n -= part
		}
	}
	c.Recount()
}

// Merge takes in a copy of the count from elsewhere, unless that is of another
// Identity. It reports whether the copy told of a refund.
func (c *Count) Merge(now Time, view *View, limit Limit, mark Mark, cells []Cell) (refunded bool) {
	if limit != c.Limit && limit.Identity() != c.Limit.Identity() {
		return false
	}
	if limit.Algorithm.Drains() {
		c.mergeMark(now, view, limit, mark, cells)
	}
	spent := false
	for i := range cells {
		from := &cells[i]
		if c.gone(now, from) {
			continue
		}
		cell := c.cell(from.Born, from.Node, from.Last)
		was := *cell
		if from.Spent > cell.Spent {
			before := cell.net()
			cell.Spent = from.Spent
			c.net = Sum(c.net, cell.net()-before)
			spent = true
		}
		refund := from.Refunded
		if !limit.Algorithm.Drains() {
			refund = min(refund, cell.Spent)
		}
		if refund > cell.Refunded {
			cell.Refunded = refund
			refunded = true
		}
		if cell.Last = max(cell.Last, from.Last); *cell != was {
			c.flag(cell, Unsaved)
		}
	}
	if refunded {
		c.Recount()
	}
	// Whoever spent last knew the limit best.
	if spent {
		c.Apply(now, view, limit)
	}
	return refunded
}

// Confirm records that every peer has accounted for these cells.
func (c *Count) Confirm(view *View, cells []Cell) {
	for i := range cells {
		if cells[i].Node != view.Self {
			continue
		}
		if at, found := c.find(cells[i].Born, view.Self); found {
			cell := &c.Cells[at]
			cell.Confirmed = max(cell.Confirmed, min(cells[i].Spent, cell.Spent))
		}
	}
	if !view.Minority() {
		c.reserve = c.Mark.Full
	}
	c.Recount()
}
