package main

import (
	"math"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

const errorTarget = "envoy: {cluster: backend, error_rate: 5%}"

func shedding(seed uint64) *run {
	s := newStage(seed, 0.05, errorTarget)
	s.pool.backlog = 20
	s.heavy(3, 2, 25)
	r := s.finish(25)
	r.within("share of errors from 4 s on", 1-rate(r.good, 6, 25)/rate(r.admitted, 6, 25), 0, 0.05)
	r.within("goodput ÷ capacity", rate(r.good, 6, 25)/s.capacity, 0.9, 1.1)
	return s.spareLight(r, 0)
}

func bug(seed uint64) *run {
	s := newStage(seed, 0.05, errorTarget)
	s.heavy(0.6, 0, 40)
	s.at(3, func() { s.pool.faults = 0.3 })
	r := s.finish(40)
	r.within("s until shown as unrelated", r.until(3, 40, released(adaptive.Unrelated)), 0, 15)
	return s.spareLight(r, 0)
}

func (s *stage) push(interval float64, value func() float64) {
	s.every(interval, func() {
		if err := s.nodes[1].governor.Push(s.clock(), "backend", "gauge", value()); err != nil {
			panic(err)
		}
	})
}

// cpu is a gauge that lags, and cannot show more than 100%.
func cpu(lag int, allowed float64) func(uint64) *run {
	return func(seed uint64) *run {
		s := newStage(seed, 0.5, "push: {gauge: 0.8}")
		s.pool.backlog = 20
		worked := make([]float64, lag+1)
		s.every(1, func() { worked = append(worked[1:], s.pool.worked) })
		s.push(5, func() float64 { return (worked[lag] - worked[0]) / float64(lag*workers) })
		s.crowd("steady", 10, rules.Normal, 0.2, 0, math.Inf(1))
		begin, end := 30.0, 150+allowed+float64(lag)
		s.heavy(3, begin, end)
		r := s.finish(end + 20)
		settled := 0.0
		for t := begin; t+15 <= end; t++ {
			if math.Abs(rate(r.admitted, t, t+15)/(0.8*s.capacity)-1) > 0.15 {
				settled = t + 1 - begin
			}
		}
		r.within("s until admissions stay within 15% of the right rate", settled, 0, allowed+float64(lag))
		r.within("s to full limits", r.until(end, r.now, inState(adaptive.Normal)), 0, 15)
		return r
	}
}

func queueDepth(seed uint64) *run {
	s := newStage(seed, 0.5, "push: {gauge: 100}")
	s.push(1, func() float64 { return float64(len(s.pool.queue)) })
	s.heavy(3, 10, 150)
	r := s.finish(150)
	r.within("goodput ÷ capacity", rate(r.good, 40, 150)/s.capacity, 0.9, 1.1)
	r.within("p95 of the queue ÷ target", (r.p95(40, 150)-0.5)*s.capacity/100, 0, 2)
	return r
}

func stuckGauge(seed uint64) *run {
	s := newStage(seed, 0.5, "push: {gauge: 0.8}")
	s.push(5, func() float64 { return 0.95 + 0.02*s.rand.NormFloat64() })
	s.heavy(0.6, 0, 200)
	r := s.finish(200)
	r.within("s until shown as unrelated", r.until(0, 200, released(adaptive.Unrelated)), 0, 120)
	return r
}

func declared(nodes int) func(uint64) *run {
	return func(seed uint64) *run {
		s := cast(newWorld(seed, nodes, "requests_per_second: 200", 1000, ""), 0.05)
		s.heavy(3, 2, 15)
		r := s.finish(15)
		worst := 0.0
		for t := 5.0; t < 15; t++ {
			worst = max(worst, math.Abs(rate(r.admitted, t, t+1)/200-1))
		}
		r.within("worst second's error from 3 s on", worst, 0, 0.1)
		return s.spareLight(r, 0)
	}
}
