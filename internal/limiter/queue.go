package limiter

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
)

// leastMargin is the least time that a queued call's reply has to reach its caller.
const leastMargin = 5 * time.Millisecond

func (c *check) queues() bool { return c.limit.Algorithm == meter.LeakyBucket }

// patience is the longest that a check lets the call wait. Envoy would let a call
// through that waited past its deadline.
func (call *Call) patience(now meter.Time, c *check) time.Duration {
	if call.Request.Deadline == 0 {
		return c.rule.MaxDelay
	}
	left := call.Request.Deadline.Sub(now)
	return max(min(c.rule.MaxDelay, left-max(left/10, leastMargin)), 0)
}

// Place is an admitted call's turn in a leaky bucket.
type Place struct {
	key   counter.Key
	limit meter.Limit
	cost  uint64
	// alone is set if no other bucket has a say in the call's turn.
	alone bool
	turn  atomic.Int64
	// Longest is the wait that the call was given at first.
	Longest time.Duration
	// Moved is sent on when the turn has become an earlier one.
	Moved chan struct{}
}

// Turn is when the call may go on.
func (p *Place) Turn() meter.Time { return meter.Time(p.turn.Load()) }

// Place returns the call's place in a queue, or nil if it need not wait.
func (call *Call) Place() *Place { return call.place }

// turn is a stretch of a bucket's time that this node has been charged for.
type turn struct {
	at   meter.Time
	cost uint64
	// place is nil if the caller has left.
	place *Place
}

// lines holds this node's turns in each queue, in order.
//
// A refund can only shorten a bucket at its end, and behind a caller who leaves
// there may be calls on other nodes. So this node's later calls each move up a
// turn, and the last turn is kept for its next call unless it is the bucket's last.
// Changes to a key's line are made with its count open.
type lines struct {
	mu     sync.Mutex
	byKey  map[counter.Key][]turn
	pruned meter.Time
}

// spare returns the position of the turn that a new call can have, or -1.
func spare(line []turn, now meter.Time, cost uint64) int {
	found := -1
	for i := len(line) - 1; i >= 0 && line[i].place == nil && line[i].at >= now; i-- {
		if line[i].cost == cost {
			found = i
		}
	}
	return found
}

func (q *lines) spareTurn(now meter.Time, key counter.Key, cost uint64) (meter.Time, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	line := q.byKey[key]
	if i := spare(line, now, cost); i >= 0 {
		return line[i].at, true
	}
	return 0, false
}

func (q *lines) join(now meter.Time, p *Place, reuse bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byKey == nil {
		q.byKey = map[counter.Key][]turn{}
	}
	if now.Sub(q.pruned).Abs() > time.Second {
		q.pruned = now
		maps.DeleteFunc(q.byKey, func(_ counter.Key, line []turn) bool { return len(line) == 0 || line[len(line)-1].at < now })
	}
	line := q.byKey[p.key]
	if reuse {
		line[spare(line, now, p.cost)].place = p
		return
	}
	for len(line) > 0 && line[0].at < now {
		line = line[1:]
	}
	q.byKey[p.key] = append(line, turn{at: p.Turn(), cost: p.cost, place: p})
}

// leave returns the cost of the turns that can be cut from a bucket that ends at end.
func (q *lines) leave(now, end meter.Time, p *Place) (refund uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	line := q.byKey[p.key]
	i := slices.IndexFunc(line, func(t turn) bool { return t.place == p })
	if i < 0 || line[i].at < now {
		return 0
	}
	for ; i+1 < len(line) && line[i+1].place != nil && line[i+1].place.alone && line[i+1].cost == p.cost; i++ {
		next := line[i+1].place
		line[i].place = next
		next.turn.Store(int64(line[i].at))
		select {
		case next.Moved <- struct{}{}:
		default:
		}
	}
	line[i].place = nil
	for last := len(line) - 1; last >= 0 && line[last].place == nil && line[last].at >= now; last-- {
		// Half a turn allows for rounding, and cannot hide another call.
		if end.Sub(line[last].at) > p.limit.Drain(line[last].cost)+p.limit.Drain(1)/2 {
			break
		}
		end, refund, line = line[last].at, refund+line[last].cost, line[:last]
	}
	q.byKey[p.key] = line
	return refund
}

// weighQueue finds how long the call would wait in a leaky bucket.
func (l *Limiter) weighQueue(now meter.Time, call *Call, c *check, late bool) {
	ref, claim := &call.txn.Refs[c.claim], &call.claims[c.claim]
	claim.delay, claim.spare = ref.Count.Backlog(now, call.txn.View), false
	if call.queues == 1 && claim.delay > 0 && claim.owed == 0 {
		if at, ok := l.lines.spareTurn(now, ref.Key, claim.price); ok {
			claim.delay, claim.spare = at.Sub(now), true
		}
	}
	// Without its peers' answers, a node fills only its part of the queue.
	crowded := late && !claim.spare && claim.delay > 0 && c.room.Late == 0
	c.over = !c.refund && (c.limit.Amount == 0 || crowded || claim.delay > call.patience(now, c))
}

// enqueue makes an admitted call wait for the slowest of its buckets.
func (l *Limiter) enqueue(now meter.Time, call *Call) {
	var slowest *check
	for i := range call.checks {
		c := &call.checks[i]
		if claim := &call.claims[c.claim]; c.queues() && claim.pays && claim.price > 0 && !call.parts[c.part].shadow && claim.delay > call.Verdict.Delay {
			slowest, call.Verdict.Delay = c, claim.delay
		}
	}
	if slowest == nil {
		return
	}
	claim := &call.claims[slowest.claim]
	call.place = &Place{
		key: call.txn.Refs[slowest.claim].Key, limit: slowest.limit, cost: claim.price, alone: call.queues == 1,
		Longest: claim.delay, Moved: make(chan struct{}, 1),
	}
	call.place.turn.Store(int64(now.Add(claim.delay)))
	l.lines.join(now, call.place, claim.spare)
}

// leaveQueue reports whether it shortened the bucket.
func (l *Limiter) leaveQueue(now meter.Time, call *Call) bool {
	p := call.place
	if p == nil {
		return false
	}
	call.side.Reset()
	ref := &call.side.Refs[call.side.Add(p.key, p.limit)]
	l.table.Open(now, &call.side)
	defer l.table.Close(&call.side)
	refund := l.lines.leave(now, now.Add(ref.Count.Backlog(now, call.side.View)), p)
	if ref.Changed = refund > 0; ref.Changed {
		ref.Count.Refund(now, call.side.View, refund)
	}
	return ref.Changed
}

// describeQueue counts the calls that could still join, and returns this call's wait.
func (call *Call) describeQueue(now meter.Time, c *check, s *Status) time.Duration {
	ahead := call.patience(now, c) - call.txn.Refs[c.claim].Count.Backlog(now, call.txn.View)
	switch {
	case c.limit.Amount == 0:
		s.Remaining, s.Reset = 0, c.limit.Period.Duration()
		return forever
	case ahead < 0:
		s.Remaining, s.Reset = 0, -ahead
	case c.over:
		s.Remaining, s.Reset = 0, soon
	default:
		s.Remaining = c.limit.Refill(ahead) + 1
		s.Reset = max(c.limit.Drain(s.Remaining)-ahead, 1)
		return 0
	}
	return s.Reset
}
