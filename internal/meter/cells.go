package meter

import (
	"math"
	"slices"
	"time"
)

// A busy key has dozens of cells. They expire at the start of the list and change at its
// end, and the usual work touches no others.

// fewCells are searched or moved at less cost than it takes to avoid that.
const fewCells = 8

// gone reports whether a cell has expired or been folded away.
func (c *Count) gone(now Time, cell *Cell) bool {
	return cell.Born < c.Mark.Before || c.expiry(cell) <= now
}

func (c *Count) find(born Time, node NodeID) (int, bool) {
	for at := len(c.Cells); at > len(c.Cells)-fewCells; at-- {
		if at == 0 {
			return 0, false
		}
		if order := c.Cells[at-1].compare(born, node); order == 0 {
			return at - 1, true
		} else if order < 0 {
			return at, false
		}
	}
	return slices.BinarySearchFunc(c.Cells, born, func(cell Cell, born Time) int { return cell.compare(born, node) })
}

// Only gives an empty count its one cell. Fill it in, and call Recount.
func (c *Count) Only() *Cell {
	if cap(c.Cells) == 0 {
		c.makeRoom()
	}
	c.Cells = append(c.Cells, Cell{})
	return &c.Cells[0]
}

// cell returns the named cell, adding an empty one if there is none.
func (c *Count) cell(born Time, node NodeID, last Time) *Cell {
	at, found := c.find(born, node)
	if !found {
		if len(c.Cells) == cap(c.Cells) {
			c.makeRoom()
		}
		c.Cells = slices.Insert(c.Cells, at, Cell{})
		cell := &c.Cells[at]
		cell.Born, cell.Node, cell.Last = born, node, last
		c.next = min(c.next, c.expiry(cell))
	}
	return &c.Cells[at]
}

// create adds a cell of this node's own, under a name not used before.
func (c *Count) create(now Time, view *View) *Cell {
	born := max(now, c.Mark.Before)
	for {
		if _, taken := c.find(born, view.Self); !taken {
			break
		}
		born++
	}
	cell := c.cell(born, view.Self, now)
	c.flag(cell, Own|changedHere)
	return cell
}

// newestOwn returns this node's latest cell, if it was born after since.
func (c *Count) newestOwn(since Time) *Cell {
	for i := len(c.Cells) - 1; i >= 0 && c.Cells[i].Born > since; i-- {
		if c.Cells[i].Flags&Own != 0 {
			return &c.Cells[i]
		}
	}
	return nil
}

// add spends n on one of this node's own cells.
func (c *Count) add(cell *Cell, n uint64) {
	cell.Spent = Sum(cell.Spent, n)
	c.flag(cell, Dirty|Unsaved)
	c.net = Sum(c.net, n)
	c.unconfirmed = Sum(c.unconfirmed, n)
}

// flag marks a cell as changed.
func (c *Count) flag(cell *Cell, flags Flags) {
	if cell.Flags |= flags; flags&Dirty != 0 {
		c.dirty = min(c.dirty, cell.Born)
	}
	if flags&Unsaved != 0 {
		c.unsaved = min(c.unsaved, cell.Born)
	}
}

func (c *Count) earliest(flag Flags) *Time {
	if flag == Dirty {
		return &c.dirty
	}
	return &c.unsaved
}

// Flagged returns the end of Cells, with all those that have a flag: Dirty or Unsaved.
func (c *Count) Flagged(flag Flags) []Cell {
	at, earliest := len(c.Cells), *c.earliest(flag)
	for at > 0 && c.Cells[at-1].Born >= earliest {
		at--
	}
	return c.Cells[at:]
}

// Unflag takes Dirty or Unsaved off every cell.
func (c *Count) Unflag(flag Flags) {
	cells := c.Flagged(flag)
	for i := range cells {
		cells[i].Flags &^= flag
	}
	*c.earliest(flag) = never
}

// expire drops a window's expired cells.
func (c *Count) expire(now Time) {
	// Cells that were made at one instant are born a little after it.
	const slack = -time.Millisecond
	saturated, old := c.net == math.MaxUint64, 0
	for c.next = never; old < len(c.Cells); old++ {
		cell := &c.Cells[old]
		if c.next < never && c.next <= c.expiry(&Cell{Born: cell.Born, Last: cell.Born.Add(slack)}) {
			break
		}
		if expiry := c.expiry(cell); expiry > now {
			c.next = min(c.next, expiry)
		}
	}
	first := old
	for i := old - 1; i >= 0; i-- {
		if cell := &c.Cells[i]; c.expiry(cell) > now {
			first--
			c.Cells[first] = *cell
		} else {
			c.net, c.unconfirmed = less(c.net, cell.net()), less(c.unconfirmed, cell.unconfirmed())
		}
	}
	if len(c.Cells)-first <= fewCells {
		c.Cells = slices.Delete(c.Cells, 0, first)
	} else {
		c.Cells = c.Cells[first:]
	}
	if saturated {
		c.Recount()
	}
}

// makeRoom closes the gap at the start if that is worth the move, and otherwise grows.
func (c *Count) makeRoom() {
	if n := len(c.Cells); cap(c.whole) <= n+n/16 {
		c.whole = make([]Cell, n+n/2+1)
	}
	c.Cells = append(c.whole[:0], c.Cells...)
}
