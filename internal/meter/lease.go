package meter

import "math"

// Lease names one slot of a Concurrent limit.
//
// Each slot in use is a cell whose Spent is one more than its Refunded. A node
// reuses its free cells, so a key has about as many cells as calls in flight,
// however many calls pass through. A release raises Refunded to the lease's
// Turn, so a repeated or late one frees nobody else.
type Lease struct {
	Born    Time
	Node    NodeID
	Turn    uint64
	Granted Time
}

// Take occupies a slot, whether or not one is free.
func (c *Count) Take(now Time, view *View) Lease {
	var cell *Cell
	for i := range c.Cells {
		if c.Cells[i].Flags&Own != 0 && c.Cells[i].net() == 0 && c.Cells[i].Spent < math.MaxUint64 {
			cell = &c.Cells[i]
			break
		}
	}
	if cell == nil {
		cell = c.create(now, view)
	}
	cell.Last = max(cell.Last, now)
	c.add(cell, 1)
	return Lease{Born: cell.Born, Node: cell.Node, Turn: cell.Spent, Granted: cell.Last}
}

// Release frees a slot, even one whose grant this node has not heard of yet.
// It reports whether the slot was still taken.
func (c *Count) Release(now Time, lease Lease) bool {
	if c.gone(now, &Cell{Born: lease.Born, Last: lease.Granted}) {
		return false
	}
	cell := c.cell(lease.Born, lease.Node, lease.Granted)
	if cell.Refunded >= lease.Turn {
		return false
	}
	cell.Last, cell.Spent, cell.Refunded = max(cell.Last, lease.Granted), max(cell.Spent, lease.Turn), lease.Turn
	c.flag(cell, changedHere)
	c.Recount()
	return true
}
