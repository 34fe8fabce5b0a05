package adaptive

import (
	"math"
	"slices"

	"extauthz/internal/rules"
)

const (
	// The bounds of the horizon.
	shortestHorizon, longestHorizon = 0.5, 120.0
	// leastSlack absorbs the jitter of a busy client's calls.
	leastSlack = 0.025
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
	Gain    float64 `json:",omitempty"`
	Horizon float64
	// Interval is the usual time between the calls of a paced key.
	Interval float64 `json:",omitempty"`
	// Floored is how long floors have admitted more than the rate.
	Floored           float64 `json:",omitempty"`
	Offered, Admitted float64
}

func newControl() control {
	return control{State: Normal, Loops: map[string]*loop{}, setting: uniform(1), Horizon: shortestHorizon}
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
	rates := l.history.rates(c.Horizon)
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
	case cause == "" || l.pinned():
		*c = control{State: Normal, Loops: c.Loops, setting: uniform(1), Offered: c.Offered, Admitted: c.Admitted}
	case c.State != Normal:
		c.correct(m, &rates, tightest)
		c.allot(m, &rates, tightest)
	case m.offered > tightest.Rate:
		c.State, c.Gain, c.Slack = Reducing, max(nodes, 1), leastSlack
		c.allot(m, &rates, tightest)
	default:
		c.Cause = ""
	}
	c.Horizon = l.horizon()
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
	if one.settle(m); l.pinned() {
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
	horizon := max(call+l.history.flush+2*tick, 2*l.control.Interval, shortestHorizon)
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
	} else {
		c.Floored = max(c.Floored-tick, 0)
		step := shortfall / (max(paced, 0.1*b.Steady) * m.horizon)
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
	long := m.rates(spans * m.horizon)
	rate, steady := b.Rate, max(b.Rate, b.Steady)
	var above, aboveLong, interval float64
	factor, heavy := 1.0, c.Heavy[rules.High]
	for p := range slices.Backward(rates[:]) {
		class := &rates[p]
		above, aboveLong = above+class.Offered, aboveLong+long[p].Offered
		spared := above < 0.99*c.Offered && min(above, aboveLong) <= b.Spare
		if class.Offered > 0 && !spared {
			settled := class.factorFor(max(steady, crumbs*b.Steady))
			// A backlog is the heavy keys' to clear, so the cut stops short of the others.
			factor = min(c.Gain*max(class.factorFor(max(rate, crumbs*b.Rate)), 0.15*settled), 1)
			heavy = 0.7 * settled
			if steady > crumbs*b.Steady {
				interval = class.Offered / class.Limits / min(c.Gain*settled, 1)
			}
		}
		c.Factors[p], c.Heavy[p] = factor, heavy
		rate, steady = rate-class.Offered, steady-class.Offered
	}
	c.Interval += (min(interval, longestHorizon) - c.Interval) * tick / m.horizon
	// Slack that grew quickly would be a burst, and any that shrank a wrong Retry-After.
	c.Slack = max(c.Slack, min(c.Slack+0.03*tick, 2*c.Interval))
}
