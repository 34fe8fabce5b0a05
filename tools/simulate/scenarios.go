package main

import (
	"fmt"
	"math"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

// scenario is a story with marks to meet.
type scenario struct {
	name, title string
	// plotted scenarios are drawn for the manual.
	plotted bool
	play    func(seed uint64) *run
}

// stage is the usual cast: three nodes, a backend of 20 workers, and ten light
// clients at 0.5% of its capacity each. A latency target is four calls long.
type stage struct {
	*world
	pool             *pool
	light            *clients
	capacity, target float64
}

func latencyTarget(service float64) string {
	return fmt.Sprintf("envoy: {cluster: backend, latency_p95: %v}", duration(4*service))
}

func newStage(seed uint64, service float64, signals string) *stage {
	return cast(newWorld(seed, 3, signals, 4*workers/service, ""), service)
}

func cast(w *world, service float64) *stage {
	s := &stage{world: w, capacity: workers / service, target: 4 * service}
	s.pool = &pool{world: w, workers: workers, service: service, spread: 0.25}
	s.backend, s.timeout = s.pool, max(s.timeout, 15*s.target)
	s.light = s.crowd("light", 10, rules.Normal, 0.05, 0, math.Inf(1))
	return s
}

// crowd offers a multiple of the capacity for a time.
func (s *stage) crowd(name string, count int, priority rules.Priority, load, from, to float64) *clients {
	return s.add(&clients{name: name, count: count, priority: priority, peak: load * s.capacity, rate: func(t float64) float64 {
		if t < from || t >= to {
			return 0
		}
		return load * s.capacity
	}})
}

func (s *stage) heavy(load, from, to float64) *clients {
	return s.crowd("heavy", 4, rules.Normal, load, from, to)
}

func (s *stage) spareLight(r *run, from float64) *run {
	r.within("light clients' refusals", r.refusals(s.light, from, r.now), 0, 0)
	return r
}

// step is an overload, then half the capacity, then calm. slack stretches the
// time allowed for settling, where the signal itself is slower.
func step(name, title string, service, load, slack float64, prepare func(*stage)) scenario {
	return scenario{name: name, title: title, play: func(seed uint64) *run {
		s := newStage(seed, service, latencyTarget(service))
		prepare(s)
		allowed := slack * max(5, 8*s.target)
		begin, halve, end := allowed/2, 3*allowed, 5.5*allowed
		s.heavy(load, begin, end)
		s.at(halve, func() { s.pool.resize(workers / 2) })
		r := s.finish(end + max(16, allowed))
		r.within("s to settle", r.settling(begin, halve, s.capacity, s.target), 0, allowed)
		r.within("s to settle at half capacity", r.settling(halve, end, s.capacity/2, s.target), 0, allowed)
		r.within("s to full limits", r.until(end, r.now, inState(adaptive.Normal)), 0, max(15, 0.9*allowed))
		return s.spareLight(r, 0)
	}}
}

func plotted(s scenario) scenario {
	s.plotted = true
	return s
}

func scenarios() []scenario {
	asIs := func(*stage) {}
	return []scenario{
		step("5ms", "5 ms calls", 0.005, 3, 1, asIs),
		plotted(step("50ms", "50 ms calls, 3× overload, then half the capacity", 0.05, 3, 1, asIs)),
		step("500ms", "500 ms calls", 0.5, 3, 1, asIs),
		plotted(step("3s", "3 s calls", 3, 3, 1, asIs)),
		step("tenfold", "10× overload", 0.05, 10, 2, asIs),
		step("mild", "1.3× overload", 0.05, 1.3, 1, asIs),
		step("noisy", "Call times that vary by 60%", 0.05, 3, 1, func(s *stage) { s.pool.spread = 0.55 }),
		step("sticky", "Each client on one node", 0.05, 3, 1, func(s *stage) { s.sticky = true }),
		step("slow-log", "Logs flushed each second", 0.05, 3, 3, func(s *stage) { s.log.flush = 1 }),
		step("late-log", "Logs 200 ms late, from a clock an hour ahead", 0.05, 3, 2, func(s *stage) { s.log.delay, s.log.skew = 0.2, 3600 }),
		step("lossy", "30% of logs and 5% of gossip lost", 0.05, 3, 1, func(s *stage) { s.log.loss, s.gossipLoss = 0.3, 0.05 }),
		step("failover", "The leading node dies", 0.05, 3, 1, func(s *stage) { s.at(10, func() { s.nodes[0].dead = true }) }),
		{name: "ramp", title: "A ramp to 3×, and back", plotted: true, play: ramp},
		{name: "spikes", title: "Spikes of 10× for 200 ms", play: spikes},
		{name: "idle", title: "Noisy calls at 70% load", play: idle},
		{name: "crowd", title: "400 heavy clients", play: crowd},
		{name: "priorities", title: "High priority at 85%, low at 3×", play: priorities},
		{name: "floors", title: "Floors that add up to 1.5×", play: floors},
		{name: "hang", title: "A hang of 8 s", plotted: true, play: hang},
		{name: "timeouts", title: "10× overload with a 500 ms timeout", play: timeouts},
		{name: "collapse", title: "Throughput that collapses under concurrency", plotted: true, play: collapse(0.05, 40, 0.8)},
		{name: "collapse-steep", title: "A steeper collapse", play: collapse(0.05, 15, 0.65)},
		{name: "collapse-slow", title: "A collapse, with 500 ms calls", play: collapse(0.5, 40, 0.7)},
		{name: "slow-dependency", title: "Latency that load does not cause", plotted: true, play: slowDependency},
		{name: "log-ends", title: "The log stream ends", play: logStops(true)},
		{name: "log-stalls", title: "The log stream stalls", play: logStops(false)},
		{name: "errors", title: "A backend that sheds load with errors", play: shedding},
		{name: "bug", title: "Errors that load does not cause", play: bug},
		{name: "cpu-15s", title: "CPU, averaged over 15 s", plotted: true, play: cpu(15, 105)},
		{name: "cpu-60s", title: "CPU, averaged over 60 s", play: cpu(60, 180)},
		{name: "queue-depth", title: "A pushed queue depth", play: queueDepth},
		{name: "stuck-gauge", title: "A gauge that load does not move", play: stuckGauge},
		{name: "capacity-1", title: "Declared capacity, one node", play: declared(1)},
		{name: "capacity-5", title: "Declared capacity, five nodes", play: declared(5)},
	}
}
