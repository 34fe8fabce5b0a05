package adaptive

import (
	"encoding/json"
	"math"
	"slices"

	"extauthz/internal/rules"
)

const (
	// The bounds of the horizon.
	shortestHorizon, longestHorizon = 0.5, 120.0
	// leastSlack absorbs the jitter of a busy client's calls.
	leastSlack = 0.025
	// enoughCalls show how demand is spread.
	enoughCalls = 400
	// crumbs is the share of the rate that a priority gets when higher ones take it all.
	crumbs = 0.02
)

// control is the controller of one load. The leader steps it and sends it to the
// others, which apply its setting and can carry on from it.
type control struct {
	State State
	Cause string `json:",omitempty"`
	Loops map[string]*loop
	setting
	// Gain turns a factor as one node sees keys into one for the cluster. It starts
	// as the number of nodes, and is corrected by what is really admitted.
	Gain float64 `json:",omitempty"`
	// Age is how long limits have been reduced.
	Age float64 `json:",omitempty"`
	// Lowest is each priority's lowest factor in its era.
	Lowest [rules.Priorities]float64
	// Floored is how long floors have admitted more than the rate.
	Floored           float64 `json:",omitempty"`
	Offered, Admitted float64
}

func newControl() control {
	return control{State: Normal, Loops: map[string]*loop{}, setting: uniform(1)}
}

// signals lists a load's signals, as yet without values.
func signals(spec *rules.Load) (list []Signal) {
	add := func(name string, target float64) {
		if target > 0 {
			list = append(list, Signal{Name: name, Health: Missing, Target: target})
		}
	}
	add(rules.CapacitySignal, float64(spec.Capacity))
	add(rules.LatencySignal, spec.LatencyP95.Seconds())
	add(rules.ErrorSignal, spec.ErrorRate)
	for _, gauge := range spec.Gauges {
		add(gauge.Name, gauge.Target)
	}
	return list
}

// step runs each signal's loop, and sets the factors for the tightest budget.
// side is the part of the cluster that this node can speak for.
func (l *load) step(side float64) {
	c := &l.control
	// A fresh overload is best seen in the latest calls, and a lasting one in many.
	rates := l.history.rates(min(max(c.Age/2, c.Horizon), 2*c.Horizon), max(enoughCalls, c.Offered*c.Age/2))
	c.Offered, c.Admitted = rates.offered(), rates.admitted()
	m := &moment{history: &l.history, horizon: c.Horizon, offered: c.Offered, pacing: c.Admitted < 0.99*c.Offered}
	nodes := 0.0
	for _, r := range l.reporters {
		m.streams += r.streams
		if r.offered > m.end-spans*m.horizon {
			nodes++
		}
	}

	var tightest budget
	before, cause := c.Loops, ""
	c.Loops = make(map[string]*loop, len(l.signals))
	for _, signal := range l.signals {
		one := before[signal.Name]
		if one == nil {
			one = &loop{Health: Missing}
		}
		c.Loops[signal.Name] = one
		if l.steer(one, m, signal, side); !one.active() {
			continue
		}
		if tightest.Rate == 0 || one.Rate < tightest.Rate {
			tightest, cause = one.budget, signal.Name
		}
	}
	// Two signals that ask for about the same must not take turns in the log.
	if last := c.Loops[c.Cause]; last == nil || !last.active() || last.Steady > 1.25*tightest.Steady {
		c.Cause = cause
	}

	switch {
	case cause == "" || l.pinned:
		eras := c.Eras
		*c = control{State: Normal, Loops: c.Loops, setting: uniform(1), Offered: c.Offered, Admitted: c.Admitted}
		c.Eras = eras
	case c.State != Normal:
		c.Age += tick
		c.correct(m, &rates, tightest)
		c.allot(m, &rates, tightest)
	case m.offered > tightest.Rate:
		c.State, c.Gain = Reducing, max(nodes, 1)
		c.allot(m, &rates, tightest)
	default:
		c.Cause = ""
	}
	c.Horizon = l.horizon()
	// A NaN would last for good, and could not be sent to the other nodes.
	if _, err := json.Marshal(c); err != nil || !c.valid() {
		*c = newControl()
	}
}

func (l *load) steer(one *loop, m *moment, signal Signal, side float64) {
	switch signal.Name {
	case rules.CapacitySignal:
		one.steerCapacity(m, signal.Target*side)
	case rules.LatencySignal:
		one.steerLatency(m, signal.Target)
	case rules.ErrorSignal:
		one.steerErrors(m, signal.Target)
	default:
		one.steerGauge(m, l.gauge(signal.Name), l.readings[signal.Name])
	}
	if one.settle(m); l.pinned {
		one.release()
	}
}

func (l *load) gauge(name string) *rules.Gauge {
	if i := slices.IndexFunc(l.spec.Gauges, func(g rules.Gauge) bool { return g.Name == name }); i >= 0 {
		return &l.spec.Gauges[i]
	}
	return nil
}

// horizon covers a call, its way through the log, and a paced key's next turn.
func (l *load) horizon() float64 {
	call := l.spec.LatencyP95.Seconds()
	if latency := l.control.Loops[rules.LatencySignal]; latency != nil {
		call = max(call, 2*latency.Base)
	}
	horizon := max(call+l.history.flush+2*tick, shortestHorizon)
	horizon = max(horizon, min(2*l.control.Interval, spans*horizon))
	if l.spec.Capacity > 0 {
		horizon = max(horizon, 20/float64(l.spec.Capacity))
	}
	return min(horizon, longestHorizon)
}

// correct moves the gain by what the last tick admitted, against what its factors
// should have. That covers uneven routing, crowds of keys and bursts alike.
func (c *control) correct(m *moment, rates *traffic, b budget) {
	var shortfall, paced, floored float64
	for p, factor := range c.Factors {
		if last := &m.recent(tick)[0].traffic[p]; factor < 1 {
			expected, _ := last.admits(factor / c.Gain)
			_, held := rates[p].admits(factor / c.Gain)
			shortfall, paced, floored = shortfall+expected-last.Admitted, paced+held, floored+rates[p].Floored
		}
	}
	if floored > c.Admitted/2 && c.Admitted > 1.1*b.Rate {
		c.Floored = min(c.Floored+tick, 2*calmFor)
	} else if c.Floored = max(c.Floored-tick, 0); c.Age > c.Interval {
		// Before then, each key is having its first turn.
		step := shortfall / (max(paced, 0.1*b.Steady) * max(m.horizon, 2*c.Interval))
		c.Gain = min(max(c.Gain*math.Exp(min(max(step, -0.2), 0.2)), 1e-6), 1e3)
	}
	if c.Floored >= calmFor {
		c.State = Floored
	} else if c.Floored == 0 {
		c.State = Reducing
	}
}

// allot shares a budget among the priorities, and finds the factor for each.
func (c *control) allot(m *moment, rates *traffic, b budget) {
	long := m.rates(spans*m.horizon, math.Inf(1))
	rate, steady := b.Rate, max(b.Rate, b.Steady)
	var above, aboveLong, interval float64
	factor, heavy := 1.0, c.Heavy[rules.High]
	for p := range slices.Backward(rates[:]) {
		class := &rates[p]
		above, aboveLong = above+class.Offered, aboveLong+long[p].Offered
		spared := above < 0.99*c.Offered && min(above, aboveLong) <= b.Spare
		if class.Offered > 0 && !spared {
			now := max(rate, crumbs*b.Rate)
			settled := class.factorFor(max(now, min(steady, aim*class.Offered)))
			turn := class.Offered / class.Limits / min(c.Gain*settled, 1)
			// A backlog is the heavy keys' to clear, and must not put them out for long.
			factor = min(c.Gain*max(class.factorFor(now), max(0.15, turn/(turn+m.horizon))*settled), 1)
			// A first estimate of the budget can be far too low, so light keys are reached last.
			heavy = 0.7 * max(settled, class.factorFor(class.Offered*math.Exp(-min(c.Age/m.horizon, 30))/4))
			if steady > crumbs*b.Steady {
				interval = min(turn, longestHorizon)
			}
			// What keys were charged at a far lower factor would go on shutting them out.
			if lowest := c.Lowest[p]; lowest == 0 || factor > 4*lowest && class.Offered/class.Limits/lowest > 2*m.horizon {
				c.Eras[p], c.Lowest[p], c.Slack[p] = (c.Eras[p]+1)%(1<<31), factor, 0
			}
			c.Lowest[p] = min(c.Lowest[p], factor)
		}
		c.Factors[p], c.Heavy[p] = factor, heavy
		// Slack that grew quickly would be a burst, and any that shrank a wrong Retry-After.
		c.Slack[p] = max(c.Slack[p], min(c.Slack[p]+0.03*tick, 2*c.Interval), leastSlack)
		rate, steady = rate-class.Offered, steady-class.Offered
	}
	if c.Interval == 0 {
		c.Interval = interval
	}
	c.Interval += (interval - c.Interval) * min(2*tick/m.horizon, 1)
}
