package limiter

import (
	"encoding/binary"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/meter"
)

// A pacer is a token bucket of nanoseconds beside an adaptive limit's own count.
// The factor changes what a hit costs and never how fast the bucket drains, so
// nodes agree on a pacer even while they differ on the factor.
var pacer = meter.Limit{Amount: uint64(time.Second), Period: meter.Period{Count: 1, Unit: meter.Second}, Algorithm: meter.TokenBucket}

const (
	// pacerIdentity is one that no limit has.
	pacerIdentity = 1 << 63
	// longestPace bounds what one call can cost, however small the factor.
	longestPace = float64(365 * 24 * time.Hour)
)

func (c *check) client() adaptive.Call {
	return adaptive.Call{Key: binary.LittleEndian.Uint64(c.key[8:]), Limit: c.limit, Adaptive: c.rule.Adaptive, Hits: c.hits}
}

// planPacer follows the call's last check with one on its pacer, if its key needs one.
func (call *Call) planPacer() {
	base := &call.checks[len(call.checks)-1]
	pace := base.valve.Pace(base.client())
	if base.amount = pace.Amount; pace.Interval == 0 {
		return
	}
	c := *base
	c.key, c.limit, c.pace, c.valve = base.key.For(pacerIdentity|pace.Era), pacer, pace, nil
	c.cost = uint64(min(float64(c.hits)*pace.Interval+0.5, longestPace))
	c.limit.Burst = uint64(pace.Slack) + max(c.cost, 1)
	call.checks = append(call.checks, c)
}

func (c *check) paces() bool { return c.pace.Interval > 0 }

// describePacer puts a pacer's nanoseconds into hits, and returns the call's wait.
func (call *Call) describePacer(now meter.Time, c *check, s *Status) time.Duration {
	backlog := call.txn.Refs[c.claim].Count.Backlog(now, call.txn.View)
	ahead := float64(c.pace.Slack - backlog)
	s.Paced, s.Remaining = true, 0
	if ahead >= 0 && !c.over {
		s.Remaining = min(uint64(ahead/c.pace.Interval)+1, s.Amount)
	}
	s.Reset = time.Duration(min(max(float64(s.Remaining)*c.pace.Interval-ahead, 1), longestPace))
	if s.Remaining == 0 {
		return s.Reset
	}
	return 0
}

// offer tells each load of a settled call, unless the call was refused for
// another reason than that load, and so was no demand on it.
func (call *Call) offer(now meter.Time, refused bool) {
	if refused && call.refusedBy(func(c *check) bool { return !c.paces() }) {
		return
	}
	call.offers = call.offers[:0]
	for i := range call.checks {
		c := &call.checks[i]
		if c.valve == nil || c.refund {
			continue
		}
		use := c.valve.Use(now, c.client())
		// Work reported afterwards belongs to a call that was counted before.
		if !c.owed || c.hits == 0 {
			paced := i+1 < len(call.checks) && call.checks[i+1].paces() && call.checks[i+1].over
			call.addOffer(offer{check: c, use: use, paced: paced})
		}
	}
	for _, o := range call.offers {
		if o.paced || !refused {
			o.valve.Offer(o.client(), o.use, !o.paced)
		}
	}
}

// offer is the check of a call that a cut in one load would reach first.
type offer struct {
	*check
	use float64
	// paced is set if any of the call's pacers on that load had no room.
	paced bool
}

func (call *Call) addOffer(next offer) {
	for i := range call.offers {
		if o := &call.offers[i]; o.valve == next.valve {
			o.paced = o.paced || next.paced
			have, other := o.rule.Adaptive.Priority, next.rule.Adaptive.Priority
			if other < have || other == have && next.use > o.use {
				o.check, o.use = next.check, next.use
			}
			return
		}
	}
	call.offers = append(call.offers, next)
}
