package adaptive

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

const (
	// lightBurst is how many calls at once a key that is not heavy may make.
	lightBurst = 10
	// trackedKeys is the size of the table of keys' rates. Keys that share a place
	// look like one busier key, which control.Gain makes up for.
	trackedKeys = 8192
	// A key's rate is averaged over its last few calls, so that it is known as soon
	// for 1,000 calls a second as for one. Longer gaps count as longestGap.
	keepOfPast = 0.8
	longestGap = 10 * time.Second
	// knownAfter is how many calls in a row show that a place holds one key's rate.
	knownAfter = 4
)

// setting is what the controller asks of every node's Valve.
type setting struct {
	Factors [rules.Priorities]float64
	// Heavy is the use of its limit, as one node sees it, that makes a key heavy.
	Heavy [rules.Priorities]float64
	// Slack is how many seconds a heavy key may run ahead of its pace. A burst of so
	// many calls would grow as the factor fell, and work against each change.
	Slack float64
}

func uniform(factor float64) setting {
	const never = math.MaxFloat32
	return setting{Factors: [...]float64{factor, factor, factor}, Heavy: [...]float64{never, never, never}}
}

// Valve is where calls meet a load: it paces them, and counts them for the
// controller. It is safe for concurrent use.
type Valve struct {
	setting atomic.Pointer[setting]

	mu      sync.Mutex
	keys    [trackedKeys]keyRate
	traffic traffic
}

type keyRate struct {
	last          meter.Time
	seconds, hits float32
	tag, calls    uint16
}

// use is the share of its limit that a key is asking for on this node.
func (k *keyRate) use(limit *rules.Limit) float64 {
	return float64(k.hits) / max(float64(k.seconds), 1e-9) / perSecond(limit)
}

func perSecond(limit *rules.Limit) float64 {
	return float64(max(limit.Amount, 1)) / limit.Period.Duration().Seconds()
}

// Pace is how a key is held to a reduced limit. A call is admitted unless the key
// has run more than Slack ahead, and then moves it Interval ahead for each hit.
type Pace struct {
	// Amount is the limit in force.
	Amount uint64
	// Interval is in nanoseconds.
	Interval float64
	Slack    time.Duration
	// Sure is the slack that the key will still have if the factor changes.
	Sure time.Duration
}

// Pace reports whether an adaptive limit is reduced, and how, for a call of some
// hits. key is any well-mixed number that stands for the call's count.
func (v *Valve) Pace(key uint64, limit *rules.Limit, hits uint64) (Pace, bool) {
	s, priority := v.setting.Load(), limit.Adaptive.Priority
	factor := max(s.Factors[priority], limit.Adaptive.Floor)
	if factor >= 1 || limit.Amount == 0 {
		return Pace{}, false
	}
	interval := 1 / (factor * perSecond(limit))
	price := interval * float64(max(hits, 1))
	slack := max(min((lightBurst-1)*price, limit.Period.Duration().Seconds()-price), s.Slack, 0)
	sure := slack
	if factor > limit.Adaptive.Floor && s.Slack > 0 {
		sure = s.Slack
		v.mu.Lock()
		if k := &v.keys[key%trackedKeys]; k.tag == tagOf(key) && k.calls >= knownAfter && k.use(limit) > s.Heavy[priority] {
			slack = sure
		}
		v.mu.Unlock()
	}
	return Pace{
		Amount:   max(uint64(factor*float64(limit.Amount)+1e-6), 1),
		Interval: interval * 1e9, Slack: duration(slack), Sure: duration(sure),
	}, true
}

func tagOf(key uint64) uint16 { return uint16(key >> 48) }

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

// Use notes that a key asks to spend some hits, and returns the share of its limit
// that it has lately asked for here.
func (v *Valve) Use(now meter.Time, key uint64, limit *rules.Limit, hits uint64) float64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	k := &v.keys[key%trackedKeys]
	if k.tag != tagOf(key) {
		k.tag, k.calls = tagOf(key), 0
	}
	if hits > 0 {
		k.seconds = keepOfPast*k.seconds + float32(min(max(now.Sub(k.last), 0), longestGap).Seconds())
		k.hits = keepOfPast*k.hits + float32(hits)
		k.last, k.calls = now, min(k.calls+1, knownAfter)
	}
	return k.use(limit)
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
