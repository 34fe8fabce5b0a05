package meter

import (
	"slices"
	"time"

	"pgregory.net/rapid"
)

// start is a Monday.
var start = At(time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC))

var rates = []Algorithm{SlidingWindow, FixedWindow, TokenBucket, LeakyBucket}

func per(amount uint64, unit Unit, algorithm Algorithm) Limit {
	return Limit{Amount: amount, Period: Period{Count: 1, Unit: unit}, Algorithm: algorithm}
}

// node is a count and the view that it is kept under.
type node struct {
	Count
	view View
}

func cluster(size int, limit Limit) []*node {
	nodes := make([]*node, size)
	for i := range nodes {
		nodes[i] = &node{view: View{Self: NodeID(i + 1), Nodes: uint64(size), Members: uint64(size)}}
		nodes[i].Reset(limit)
	}
	return nodes
}

func alone(limit Limit) *node { return cluster(1, limit)[0] }

func (n *node) room(now Time) Room {
	n.Advance(now, &n.view)
	return n.Room(now, &n.view, n.Limit.Capacity())
}

func (n *node) used(now Time) uint64 {
	n.Advance(now, &n.view)
	return n.Used(now, &n.view)
}

func (n *node) admit(now Time, cost uint64) bool {
	fits := n.room(now).Total >= cost
	if fits {
		n.Spend(now, &n.view, cost)
	}
	return fits
}

// exhaust admits calls until one is refused, and returns how many.
func (n *node) exhaust(now Time) (admitted uint64) {
	for admitted < 1e5 && n.admit(now, 1) {
		admitted++
	}
	return admitted
}

func (n *node) snapshot() *Count {
	return &Count{Limit: n.Limit, Mark: n.Mark, Cells: slices.Clone(n.Cells)}
}

func (n *node) hear(now Time, from *Count) {
	n.Advance(now, &n.view)
	n.Merge(now, &n.view, from.Limit, from.Mark, from.Cells)
}

func drawLimit(t *rapid.T, algorithms ...Algorithm) Limit {
	limit := per(rapid.Uint64Range(1, 2000).Draw(t, "amount"),
		rapid.SampledFrom([]Unit{Second, Minute, Hour}).Draw(t, "unit"), rapid.SampledFrom(algorithms).Draw(t, "algorithm"))
	if limit.Algorithm.Drains() {
		limit.Burst = rapid.Uint64Range(0, 2*limit.Amount).Draw(t, "burst")
	}
	return limit
}

// drawGap favours every scale from a period down to a millionth of one.
func drawGap(t *rapid.T, period time.Duration) time.Duration {
	return period * time.Duration(rapid.IntRange(0, 100).Draw(t, "gap")) / 100 >> rapid.IntRange(0, 14).Draw(t, "scale")
}

func drawCost(t *rapid.T, most uint64) uint64 { return rapid.Uint64Range(1, most).Draw(t, "cost") }

// model remembers every hit.
type model struct {
	limit Limit
	hits  []hit
}

type hit struct {
	at   Time
	cost uint64
}

func (m *model) since(from Time) (total float64) {
	for _, h := range m.hits {
		if h.at > from {
			total += float64(h.cost)
		}
	}
	return total
}

// rounding is more than the nanoseconds that a bucket's cells lose in a test.
const rounding = 0.01

// used returns the exact count, and the most that the stated error allows.
func (m *model) used(now Time) (exact, most float64) {
	period := m.limit.Period.Duration()
	if m.limit.Algorithm == SlidingWindow {
		return m.since(now.Add(-period)), m.since(now.Add(-period-period/slots)) + float64(m.limit.Amount/lightShare)
	}
	if m.limit.Algorithm == FixedWindow {
		exact = m.since(now - now%Time(period) - 1)
		return exact, exact
	}
	rate, last := float64(m.limit.Amount)/float64(period), start
	for _, h := range append(slices.Clip(m.hits), hit{at: now}) {
		exact, last = max(exact-rate*float64(h.at-last), 0)+float64(h.cost), h.at
	}
	slack := float64(m.limit.Capacity()) / bucketSlots
	if m.limit.Algorithm == LeakyBucket {
		slack = rate * float64(queueSlot)
	}
	return exact, exact + slack + 1 + rounding
}
