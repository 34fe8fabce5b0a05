package adaptive

import (
	"sync"
	"sync/atomic"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// setting is what the controller asks of every node's Valve.
type setting struct {
	Factors [rules.Priorities]float64
	// Heavy is the use of its limit, as one node sees it, past which a key is paced.
	Heavy [rules.Priorities]float64
	// Slack is how many seconds a heavy key may run ahead of its pace. A burst of so
	// many calls would grow as the factor fell, and work against each change. It is
	// zero while the factors stand still, and then every key is paced, with a burst.
	Slack [rules.Priorities]float64
	Eras  [rules.Priorities]uint32
	// Interval is the usual time between the calls of a paced key.
	Interval float64 `json:",omitempty"`
	// Horizon is how long a change of rate takes to show, and so to correct.
	Horizon float64
}

func uniform(factor float64) setting {
	return setting{Factors: [...]float64{factor, factor, factor}, Horizon: shortestHorizon}
}

// Valve is where calls meet a load: it paces them, and counts them for the
// controller. It is safe for concurrent use.
type Valve struct {
	setting atomic.Pointer[setting]

	mu      sync.Mutex
	keys    [trackedKeys]keyRate
	traffic traffic
}

// Call is a call as one adaptive limit sees it.
type Call struct {
	// Key is any well-mixed number that stands for the call's count.
	Key uint64
	// Limit is the key's full one, overrides applied.
	Limit meter.Limit
	*rules.Adaptive
	Hits uint64
}

func (c *Call) perSecond() float64 {
	return float64(max(c.Limit.Amount, 1)) / c.Limit.Period.Duration().Seconds()
}

// Pace is how a key is held to a reduced limit. A call is admitted unless the key
// has run more than Slack ahead, and then moves it Interval ahead for each hit.
type Pace struct {
	// Amount is the limit in force.
	Amount uint64
	// Interval is in nanoseconds. It is zero for a key that needs no pacing.
	Interval float64
	Slack    time.Duration
	// Era changes when keys should start afresh, however far ahead they were.
	Era uint64
}

// Pace returns how an adaptive limit applies to a call.
func (v *Valve) Pace(c Call) Pace {
	s, priority := v.setting.Load(), c.Priority
	factor := max(s.Factors[priority], c.Floor)
	if factor >= 1 || c.Limit.Amount == 0 {
		return Pace{Amount: c.Limit.Amount}
	}
	amount := max(uint64(factor*float64(c.Limit.Amount)+1e-6), 1)
	interval := 1 / (factor * c.perSecond())
	price := interval * float64(max(c.Hits, 1))
	slack := max(min((burst-1)*price, c.Limit.Period.Duration().Seconds()-price), leastSlack)
	era := 2 * uint64(s.Eras[priority])
	if steered := s.Slack[priority] > 0 && factor > c.Floor; steered {
		v.mu.Lock()
		k := v.keys[c.Key%trackedKeys]
		v.mu.Unlock()
		switch heavy := s.Heavy[priority] * c.perSecond(); {
		case k.likely(knownAfter) <= heavy:
			return Pace{Amount: amount}
		case k.belongsTo(c.Key) && k.usual.rate() > heavy:
			// On a pacer of its own, the key need not first pay back its burst.
			slack, era = s.Slack[priority], era+1
		default:
			// It may be a short burst, or another key's rate.
			slack = max(min((burst-1)*s.Interval, 1), s.Slack[priority])
		}
	}
	return Pace{Amount: amount, Interval: interval * 1e9, Slack: duration(slack), Era: era}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

// Use notes that a key asks to spend some hits, and returns the share of its limit
// that it has lately asked for here.
func (v *Valve) Use(now meter.Time, c Call) float64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	k := &v.keys[c.Key%trackedKeys]
	if c.Hits > 0 {
		k.add(now, c.Key, c.Hits, spans*v.setting.Load().Horizon)
	}
	// The first calls of an overload must not pass for light clients'.
	return k.likely(2) / c.perSecond()
}

// Offer counts a call that only this load could have refused, under its
// tightest limit on the load. use is what Use returned for that.
func (v *Valve) Offer(c Call, use float64, admitted bool) {
	priority := c.Priority
	floored := c.Floor > v.setting.Load().Factors[priority]
	v.mu.Lock()
	defer v.mu.Unlock()
	class := &v.traffic[priority]
	class.offer(use, c.perSecond()/float64(max(c.Hits, 1)))
	if admitted {
		class.Admitted++
		if floored {
			class.Floored++
		}
	}
}

// collect returns the calls counted since it last did.
func (v *Valve) collect() traffic {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.traffic
	v.traffic = traffic{}
	return t
}
