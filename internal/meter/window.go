package meter

import (
	"math"
	"time"
)

// A sliding window gives spending back one period after the cell's last hit,
// so it errs only towards refusing. These constants bound by how much.
const (
	// slots is how many cells a node makes in a period, at most.
	slots = 64
	// A cell that holds under 1/lightShare of its node's part of the limit stays
	// open for 1/lightSlots of the period, which keeps quiet keys small.
	lightShare = 256
	lightSlots = 8
)

// epoch is longer than a node takes to notice that it is cut off, so that
// Count.Recent covers everything that it spent unawares.
const epoch = Time(2 * time.Second)

func (c *Count) expiry(cell *Cell) Time {
	switch c.Limit.Algorithm {
	case FixedWindow:
		return c.Limit.Period.End(cell.Born)
	case TokenBucket, LeakyBucket:
		return never
	default:
		return cell.Last.Add(c.Limit.Period.Duration())
	}
}

func (c *Count) spendWindow(now Time, view *View, n uint64) {
	cell := c.openCell(now, view, n)
	// Once Spent saturates, a refund of it would cancel all later spending too.
	if cell == nil || cell.Refunded > 0 && Sum(cell.Spent, n) == math.MaxUint64 {
		cell = c.create(now, view)
	}
	if !view.Minority() {
		switch age := now/epoch - cell.Last/epoch; {
		case age == 1:
			c.Recent = [2]uint64{0, c.Recent[0]}
		case age > 1:
			c.Recent = [2]uint64{}
		}
		c.Recent[0] = Sum(c.Recent[0], n)
	}
	cell.Last = max(cell.Last, now)
	c.add(cell, n)
}

// openCell returns the cell that n more may be added to, if there is one.
func (c *Count) openCell(now Time, view *View, n uint64) *Cell {
	if c.Limit.Algorithm == FixedWindow {
		return c.newestOwn(view.since())
	}
	period := c.Limit.Period.Duration()
	cell := c.newestOwn(max(view.since(), now.Add(-period/lightSlots)))
	if cell != nil && (now.Sub(cell.Born) < period/slots || Sum(cell.Spent, n) <= c.Limit.Amount/lightShare/view.Nodes) {
		return cell
	}
	return nil
}

func (c *Count) windowRoom(view *View, capacity uint64) Room {
	total := sideRoom(view, capacity, c.net, c.sinceCut(view))
	if view.Nodes == 1 {
		return Room{Total: total, Share: total, Late: total}
	}
	// What was left before this node's unconfirmed spending is split evenly.
	pool := Sum(total, c.unconfirmed)
	return Room{
		Total: total,
		Share: min(total, less(pool/view.Nodes, c.unconfirmed)),
		Late:  min(total, less(scaleUp(pool, 1, view.Nodes), c.unconfirmed)),
	}
}

// sideRoom is what is left for the nodes in view. A minority gets its part of
// what was left at the cut and of what has been given back since.
func sideRoom(view *View, capacity, used, sinceCut uint64) uint64 {
	if !view.Minority() {
		return less(capacity, used)
	}
	return less(scaleUp(less(capacity, less(used, sinceCut)), view.Nodes, view.Members), sinceCut)
}

func (c *Count) sinceCut(view *View) (total uint64) {
	if view.Minority() {
		for i := range c.Cells {
			total = Sum(total, c.cellSinceCut(view, &c.Cells[i]))
		}
	}
	return total
}

func (c *Count) cellSinceCut(view *View, cell *Cell) uint64 {
	switch {
	case !view.Minority() || cell.Last < view.Cut:
		return 0
	case cell.Born > view.Cut || c.Limit.Algorithm == Concurrent:
		return cell.net()
	case cell.Flags&Own != 0:
		return min(cell.net(), Sum(c.Recent[0], c.Recent[1]))
	default:
		return 0
	}
}

func (c *Count) windowWait(now Time, view *View, capacity, need uint64) time.Duration {
	used, sinceCut, at := c.net, c.sinceCut(view), now
	for i := 0; i < len(c.Cells) && sideRoom(view, capacity, used, sinceCut) < need; i++ {
		if cell := &c.Cells[i]; cell.net() > 0 {
			// A saturated total does not tell what is left without a cell.
			if used < math.MaxUint64 {
				used, sinceCut = less(used, cell.net()), less(sinceCut, c.cellSinceCut(view, cell))
			}
			at = max(at, c.expiry(cell))
		}
	}
	return at.Sub(now)
}
