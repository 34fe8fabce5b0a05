package meter

import (
	"slices"
	"time"
)

const (
	// horizon is how long a bucket's cells stay apart before they are folded
	// into the mark: long enough for every peer to have heard of them.
	horizon = 600 * time.Millisecond
	// bucketCell is how long one of a bucket's cells stays open, at most.
	bucketCell = 100 * time.Millisecond
	// bucketSlots bounds the error of a token bucket, which is towards refusing,
	// to 1/bucketSlots of its size.
	bucketSlots = 32
	// queueSlot bounds the error in the spacing of a leaky bucket's calls.
	queueSlot = time.Millisecond
	// loneCells is how many cells a node without peers keeps apart.
	loneCells = 16
)

// Mark is the history of a bucket. Marks merge by maximum, like cells.
type Mark struct {
	// Before is the time that the folded cells were born before.
	Before Time
	// Full is when their spending will have drained away.
	Full Time
}

// level is the outcome of folding a bucket's cells in order.
type level struct {
	full Time
	// reserve is full as it would be had every node spent as this one did.
	reserve Time
	// busy is the latest time that the bucket was found drained.
	busy Time
}

// Drain is how long a bucket takes to give back n, in whole nanoseconds. So each
// cell may go uncharged for what drains in less than one.
func (l Limit) Drain(n uint64) time.Duration {
	return time.Duration(min(scaleDown(n, uint64(l.Period.Duration()), max(l.Amount, 1)), uint64(MaxPeriod)))
}

// Refill is how much a bucket gives back in d.
func (l Limit) Refill(d time.Duration) uint64 {
	return scaleDown(uint64(max(d, 0)), l.Amount, uint64(l.Period.Duration()))
}

// Backlog is how long a bucket needs to drain.
func (c *Count) Backlog(now Time, view *View) time.Duration {
	level := c.fold(view, len(c.Cells))
	if view.Minority() {
		return max(level.reserve.Sub(now), 0)
	}
	return max(level.full.Sub(now), 0)
}

func (c *Count) debt(now, full Time) uint64 {
	return scaleUp(uint64(max(full-now, 0)), max(c.Limit.Amount, 1), uint64(c.Limit.Period.Duration()))
}

// fold runs the first n cells through the bucket.
func (c *Count) fold(view *View, n int) level {
	l := level{full: c.Mark.Full, reserve: max(c.reserve, c.Mark.Full)}
	for i := range c.Cells[:n] {
		cell := &c.Cells[i]
		if l.full <= cell.Last {
			l.busy = cell.Last
		}
		weighted := Sum(cell.Spent, scaleDown(cell.unconfirmed(), view.Nodes-1, 1))
		if view.Minority() && cell.Last >= view.Cut {
			weighted = scaleUp(cell.Spent, view.Members, view.Nodes)
		}
		l.full = c.pour(l.full, cell, cell.Spent)
		l.reserve = c.pour(l.reserve, cell, weighted)
	}
	return l
}

func (c *Count) pour(full Time, cell *Cell, spent uint64) Time {
	full = min(max(full, cell.Last).Add(c.Limit.Drain(spent)), cell.Last.Add(MaxPeriod))
	if cell.Refunded > 0 {
		full = max(full.Add(-c.Limit.Drain(cell.Refunded)-1), cell.Last)
	}
	return full
}

// foldBefore moves the cells born before a time into the mark.
func (c *Count) foldBefore(view *View, before Time) {
	n, _ := c.find(before, 0)
	level := c.fold(view, n)
	c.Mark, c.reserve = Mark{Before: max(before, c.Mark.Before), Full: level.full}, level.reserve
	for i := range c.Cells[:n] {
		if c.Cells[i].Refunded > 0 {
			c.refunded = c.Cells[i].Born
		}
	}
	c.Cells = slices.Delete(c.Cells, 0, n)
}

func (c *Count) advanceBucket(now Time, view *View) {
	old, _ := c.find(now.Add(-horizon), 0)
	if old == len(c.Cells) && c.fold(view, old).reserve <= now.Add(-horizon) {
		c.Reset(c.Limit)
		return
	}
	if view.Members == 1 && len(c.Cells) > loneCells {
		old = max(old, len(c.Cells)-1)
	}
	// A lone cell stays as it is, since the table stores that in less space.
	if old > 0 && (len(c.Cells) > 1 || c.Mark != Mark{}) {
		c.foldBefore(view, c.Cells[old-1].Born+1)
	}
}

// rescale returns when a debt that drains at one limit's rate until full would
// have drained at the other's.
func rescale(now, full Time, from, to Limit) Time {
	if full <= now || from.Amount == to.Amount {
		return full
	}
	return now.Add(time.Duration(min(scaleDown(uint64(full-now), max(from.Amount, 1), max(to.Amount, 1)), uint64(MaxPeriod))))
}

func (c *Count) changeRate(now Time, view *View, to Limit) {
	if old, _ := c.find(now.Add(-horizon), 0); old > 0 {
		c.foldBefore(view, c.Cells[old-1].Born+1)
	}
	c.Mark.Full = rescale(now, c.Mark.Full, c.Limit, to)
	c.reserve = rescale(now, c.reserve, c.Limit, to)
}

// mergeMark keeps the fuller of two histories. They cannot be added, since they
// may hold the same spending: so of what two nodes spent and did not tell each
// other within the horizon, only the greater part counts.
func (c *Count) mergeMark(now Time, view *View, limit Limit, mark Mark, cells []Cell) {
	// The sender has yet to fold a refund, which its mark would undo.
	if mark.Before <= c.refunded && now.Sub(c.refunded) < 2*horizon {
		return
	}
	sender := Count{Limit: limit}
	for i := range cells {
		if cells[i].Born < c.Mark.Before {
			mark.Full = sender.pour(mark.Full, &cells[i], cells[i].Spent)
		}
	}
	if mark.Before > c.Mark.Before {
		c.foldBefore(view, mark.Before)
	}
	c.Mark.Full = max(c.Mark.Full, rescale(now, mark.Full, limit, c.Limit))
}

func (c *Count) bucketRoom(now Time, view *View, capacity uint64) Room {
	level := c.fold(view, len(c.Cells))
	total, pool := less(capacity, c.debt(now, level.full)), less(capacity, c.debt(now, level.reserve))
	if view.Minority() {
		total = min(total, scaleUp(pool, view.Nodes, view.Members))
	}
	switch {
	case view.Nodes == 1:
		return Room{Total: total, Share: total, Late: total}
	case view.Minority():
		return Room{Total: total, Late: scaleUp(total, 1, view.Nodes)}
	default:
		return Room{Total: total, Share: pool / view.Nodes, Late: min(total, scaleUp(pool, 1, view.Nodes))}
	}
}

func (c *Count) bucketWait(now Time, view *View, capacity, need uint64) time.Duration {
	if view.Minority() {
		need = min(capacity, scaleDown(less(need, 1), view.Members, view.Nodes)+1)
	}
	return max(c.Backlog(now, view)-c.Limit.Drain(capacity-need), 0)
}

func (c *Count) spendBucket(now Time, view *View, n uint64) {
	slot := queueSlot
	if c.Limit.Algorithm == TokenBucket {
		slot = c.Limit.Drain(c.Limit.Capacity()) / bucketSlots
	}
	cell := c.newestOwn(max(view.since(), now.Add(-bucketCell)))
	if cell == nil || cell.Refunded > 0 {
		c.add(c.create(now, view), n)
		return
	}
	// While the bucket has not drained, it makes no difference when n was spent.
	if level := c.fold(view, len(c.Cells)); level.full < now || level.busy > cell.Last {
		if now.Sub(cell.Born) >= slot {
			cell = c.create(now, view)
		}
		cell.Last = max(cell.Last, now)
	}
	c.add(cell, n)
}

func (c *Count) refundBucket(now Time, view *View, n uint64) {
	if n = min(n, c.Used(now, view)); n > 0 {
		c.create(now, view).Refunded = n
	}
}
