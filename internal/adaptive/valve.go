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

func perSecond(limit *rules.Limit) float64 {
	return float64(max(limit.Amount, 1)) / limit.Period.Duration().Seconds()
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

// Pace returns how an adaptive limit applies to a call of some hits. key is any
// well-mixed number that stands for the call's count.
func (v *Valve) Pace(key uint64, limit *rules.Limit, hits uint64) Pace {
	s, priority := v.setting.Load(), limit.Adaptive.Priority
	factor := max(s.Factors[priority], limit.Adaptive.Floor)
	if factor >= 1 || limit.Amount == 0 {
		return Pace{Amount: limit.Amount}
	}
	amount := max(uint64(factor*float64(limit.Amount)+1e-6), 1)
	interval := 1 / (factor * perSecond(limit))
	price := interval * float64(max(hits, 1))
	slack := max(min((burst-1)*price, limit.Period.Duration().Seconds()-price), leastSlack)
	era := 2 * uint64(s.Eras[priority])
	if steered := s.Slack[priority] > 0 && factor > limit.Adaptive.Floor; steered {
		v.mu.Lock()
		k := v.keys[key%trackedKeys]
		v.mu.Unlock()
		switch heavy := s.Heavy[priority] * perSecond(limit); {
		case k.likely(knownAfter) <= heavy:
			return Pace{Amount: amount}
		case k.belongsTo(key) && k.usual.rate() > heavy:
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
func (v *Valve) Use(now meter.Time, key uint64, limit *rules.Limit, hits uint64) float64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	k := &v.keys[key%trackedKeys]
	if hits > 0 {
		k.add(now, key, hits, spans*v.setting.Load().Horizon)
	}
	// The first calls of an overload must not pass for light clients'.
	return k.likely(2) / perSecond(limit)
}

// Offer counts a call that only this load could have refused. limit is its
// tightest on the load, and use is what Use returned for that.
func (v *Valve) Offer(limit *rules.Limit, hits uint64, use float64, admitted bool) {
	priority := limit.Adaptive.Priority
	floored := limit.Adaptive.Floor > v.setting.Load().Factors[priority]
	v.mu.Lock()
	defer v.mu.Unlock()
	class := &v.traffic[priority]
	class.offer(use, perSecond(limit)/float64(max(hits, 1)))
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
