package limiter

import (
	"math"
	"time"

	"extauthz/internal/meter"
)

const (
	// forever stands for a wait that would not help.
	forever = time.Duration(math.MaxInt64)
	// soon is the wait for room that may appear at any moment.
	soon = time.Second
)

// describe fills in the verdict from the counts as the call leaves them.
func (call *Call) describe(now meter.Time, refused bool) {
	v := &call.Verdict
	v.Refused, v.Forbidden = refused, refused && call.refusedBy(func(c *check) bool { return c.rule.Forbids && !c.paces() })
	// The call needs room in every ordinary descriptor, and in one quota.
	var wait time.Duration
	quotas, quotaWait, tightest := false, forever, &v.Tightest
	for rest := call.checks; len(rest) > 0; {
		at := rest[0].part
		status, part := &v.Details[at], &call.parts[at]
		var partWait time.Duration
		for ; len(rest) > 0 && rest[0].part == at; rest = rest[1:] {
			s := status
			if status.Kind == Limited {
				s = &Status{Rule: status.Rule}
			}
			if partWait = max(partWait, call.status(now, &rest[0], refused, s)); s.tighter(status) {
				*status = *s
			}
		}
		if !part.over && status.Rule != nil && status.Rule.Metadata != nil {
			v.Passed = append(v.Passed, status.Rule)
		}
		switch {
		case part.shadow:
			status.Shadowed, status.Over = status.Over, false
			continue
		case part.quota:
			quotas, quotaWait = true, min(quotaWait, partWait)
		default:
			wait = max(wait, partWait)
		}
		// An exhausted quota that another one stood in for holds nobody back.
		if (refused || !part.over) && status.tighter(tightest) {
			tightest = status
		}
	}
	v.Tightest = *tightest
	if quotas {
		wait = max(wait, quotaWait)
	}
	if refused && wait != forever {
		v.RetryAfter = wait
	}
}

// status describes one limit in s, which has only its Rule, and says how long a refused call must wait for it.
func (call *Call) status(now meter.Time, c *check, refused bool, s *Status) time.Duration {
	ref, view, capacity := &call.txn.Refs[c.claim], call.txn.View, c.limit.Capacity()
	s.Kind, s.Over, s.Concurrent, s.Remaining = Limited, c.over, c.leases(), c.room.Total
	s.Name, s.Amount, s.Period = c.rule.Name, c.amount, c.rule.Period
	if !c.refund {
		s.Hits = c.hits
	}
	if c.paces() {
		return call.describePacer(now, c, s)
	}
	if s.Paced = c.amount < c.limit.Amount; c.queues() {
		return call.describeQueue(now, c, s)
	}
	if ref.Changed {
		s.Remaining = ref.Count.Room(now, view, capacity).Total
	}
	var wait time.Duration
	if c.leases() && c.amount > 0 {
		if s.Reset = soon; c.over {
			s.Remaining, wait = 0, soon
		}
		return wait
	}
	if !c.refund {
		if need := call.claims[c.claim].need(); refused || c.over {
			var helps bool
			if wait, helps = ref.Count.Wait(now, view, capacity, need); !helps {
				wait = forever
			}
			if c.over && wait == 0 {
				// Only the node's share was short, because its peers were late.
				s.Remaining, wait = 0, soon
			}
		}
	}
	if c.over && wait != forever {
		s.Reset = wait
	} else if reset, ok := ref.Count.Wait(now, view, capacity, meter.Sum(s.Remaining, 1)); ok {
		s.Reset = reset
	} else if c.limit.Algorithm == meter.FixedWindow {
		s.Reset = c.limit.Period.End(now).Sub(now)
	} else {
		s.Reset = c.limit.Period.Duration()
	}
	if s.Paced {
		s.Remaining = min(s.Remaining, c.amount)
	}
	return wait
}

// tighter reports whether s holds a client back more than other does.
func (s *Status) tighter(other *Status) bool {
	switch {
	case other.Kind != Limited:
		return true
	case s.Over != other.Over:
		return s.Over
	case !s.Over && s.Remaining != other.Remaining:
		return s.Remaining < other.Remaining
	default:
		return s.Reset > other.Reset
	}
}
