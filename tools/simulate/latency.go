package main

import (
	"math"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

func usual(seed uint64) *stage { return newStage(seed, 0.05, latencyTarget(0.05)) }

func ramp(seed uint64) *run {
	s := usual(seed)
	s.add(&clients{name: "heavy", count: 4, priority: rules.Normal, peak: 3 * s.capacity, rate: func(t float64) float64 {
		return 3 * s.capacity * (1 - math.Abs(t-20)/20)
	}})
	r := s.finish(45)
	r.within("s to settle", r.settling(7, 32, s.capacity, s.target), 0, 5)
	r.within("s to full limits", r.until(34, r.now, inState(adaptive.Normal)), 0, 8)
	return s.spareLight(r, 0)
}

func spikes(seed uint64) *run {
	s := usual(seed)
	s.crowd("steady", 4, rules.Normal, 0.5, 0, 40)
	s.heavy(10, 5, 5.2)
	s.heavy(10, 20, 20.2)
	r := s.finish(35)
	r.within("p95 ÷ target 4 s later", max(r.p95(9, 10), r.p95(24, 25))/s.target, 0, 1)
	r.within("s to full limits", r.until(20, r.now, inState(adaptive.Normal)), 0, 10)
	return s.spareLight(r, 0)
}

func idle(seed uint64) *run {
	s := usual(seed)
	s.pool.spread = 0.7
	heavy := s.heavy(0.65, 0, 60)
	r := s.finish(60)
	r.within("refusals", r.refusals(heavy, 0, 60), 0, 0)
	return r
}

func crowd(seed uint64) *run {
	s := cast(newWorld(seed, 3, latencyTarget(0.05), 10, ""), 0.05)
	s.crowd("heavy", 400, rules.Normal, 3, 2, 45)
	r := s.finish(45)
	r.within("s to settle", r.settling(2, 45, s.capacity, s.target), 0, 30)
	return r
}

func priorities(seed uint64) *run {
	s := usual(seed)
	high := s.crowd("high", 2, rules.High, 0.8, 0, 25)
	s.crowd("low", 4, rules.Low, 3, 3, 25)
	r := s.finish(25)
	r.within("high-priority refusals once settled", r.refusals(high, 10, 25), 0, 0)
	r.within("p95 ÷ target", r.p95(15, 25)/s.target, 0, 1.5)
	r.within("goodput ÷ capacity", rate(r.good, 15, 25)/s.capacity, 0.9, 1.1)
	return s.spareLight(r, 10)
}

func floors(seed uint64) *run {
	s := cast(newWorld(seed, 3, latencyTarget(0.05), 1500, "floor: 10%"), 0.05)
	s.heavy(3, 1, 15)
	r := s.finish(15)
	r.within("admitted ÷ floors", (rate(r.admitted, 5, 15)-0.05*s.capacity)/600, 0.97, 1.03)
	r.within("s until shown as floored", r.until(1, 15, inState(adaptive.Floored)), 0, 6)
	return r
}

func hang(seed uint64) *run {
	s := usual(seed)
	s.heavy(0.8, 0, 30)
	s.at(5, func() { s.pool.resize(0) })
	s.at(13, func() { s.pool.resize(workers) })
	r := s.finish(30)
	r.within("admitted ÷ offered in the hang", rate(r.admitted, 7, 13)/(0.85*s.capacity), 0, 0.3)
	r.within("p95 ÷ target 5 s later", r.p95(18, 19)/s.target, 0, 1.5)
	r.within("s to full limits", r.until(13, 30, inState(adaptive.Normal)), 0, 15)
	return s.spareLight(r, 13)
}

func timeouts(seed uint64) *run {
	s := usual(seed)
	s.timeout = 0.5
	s.heavy(10, 2, 35)
	r := s.finish(35)
	r.within("s to settle", r.settling(2, 35, s.capacity, s.target), 0, 18)
	return r
}

func collapse(service, halfAt, least float64) func(uint64) *run {
	return func(seed uint64) *run {
		s := newStage(seed, service, latencyTarget(service))
		s.backend = &thrashing{world: s.world, service: service, halfAt: halfAt}
		unit := max(1, 2*s.target)
		s.heavy(3, 3*unit, 200*unit)
		r := s.finish(200 * unit)
		r.within("goodput ÷ best", rate(r.good, 40*unit, r.now)/s.capacity, least, 1.1)
		r.within("p95 ÷ target", r.p95(40*unit, r.now)/s.target, 0, 1.5)
		return r
	}
}

func slowDependency(seed uint64) *run {
	s := usual(seed)
	s.heavy(0.6, 0, 40)
	s.at(5, func() { s.pool.extra = 0.4 })
	s.at(30, func() { s.pool.extra = 0 })
	r := s.finish(40)
	r.within("s until shown as unrelated", r.until(5, 30, released(adaptive.Unrelated)), 0, 6)
	r.within("s until shown as ok", r.until(30, 40, released(adaptive.Under)), 0, 3)
	return s.spareLight(r, 0)
}

func logStops(closed bool) func(uint64) *run {
	return func(seed uint64) *run {
		s := usual(seed)
		s.heavy(3, 1, 25)
		s.at(8, func() {
			if s.log.loss = 1; closed {
				s.log.stream.Close()
			}
		})
		r := s.finish(25)
		r.within("s until shown as stale", r.until(8, 25, released(adaptive.Stale)), 0, 10)
		return s.spareLight(r, 0)
	}
}
