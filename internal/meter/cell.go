package meter

import "cmp"

// NodeID names one run of one node. Each start draws a new one.
type NodeID uint32

// Cell is a run of spending by one node on one key. Born and Node name it.
// Last, Spent and Refunded only grow, and copies merge by maximum, so a cell
// may be lost, repeated or reordered on its way and still never counts twice.
type Cell struct {
	Born Time
	// Last is the time that all of the cell's spending is taken to have happened.
	Last     Time
	Spent    uint64
	Refunded uint64
	// Confirmed is the part of an Own cell's Spent that every peer has accounted
	// for. Like Flags, it never leaves the node.
	Confirmed uint64
	Node      NodeID
	Flags     Flags
}

// Flags is what only this node knows of a cell.
type Flags uint8

// The flags.
const (
	// Own cells were created here. No others are ever incremented, not even this
	// node's cells that came back from a peer: those may be stale copies.
	Own Flags = 1 << iota
	// Touched cells were changed here, so peers may lack their latest state.
	Touched
	// Dirty cells were changed since they were last announced.
	Dirty
	// Unsaved cells were changed, here or by a merge, since they were last saved.
	Unsaved

	changedHere = Touched | Dirty | Unsaved
)

func (c *Cell) net() uint64 { return less(c.Spent, c.Refunded) }

func (c *Cell) unconfirmed() uint64 {
	if c.Flags&Own == 0 {
		return 0
	}
	return min(less(c.Spent, c.Confirmed), c.net())
}

func (c *Cell) compare(born Time, node NodeID) int {
	if c.Born != born {
		return cmp.Compare(c.Born, born)
	}
	return cmp.Compare(c.Node, node)
}
