package main

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"extauthz/internal/adaptive"
)

// run is a finished simulation, and what it fell short in.
type run struct {
	*world
	// admitted and good are the times, in order, of admissions and of good answers.
	admitted, good []float64
	// answers is in the order of their times.
	answers []*call
	misses  []string
	figures []figure
}

type figure struct {
	name  string
	value float64
}

func (w *world) finish(until float64) *run {
	w.run(until)
	r := &run{world: w}
	for _, c := range w.calls {
		if !c.refused {
			r.admitted = append(r.admitted, c.sent)
		}
		if c.finished > 0 {
			r.answers = append(r.answers, c)
		}
	}
	sort.Slice(r.answers, func(i, j int) bool { return r.answers[i].finished < r.answers[j].finished })
	for _, c := range r.answers {
		if c.outcome == adaptive.Answered {
			r.good = append(r.good, c.finished)
		}
	}
	return r
}

func rate(times []float64, from, to float64) float64 {
	return float64(sort.SearchFloat64s(times, to)-sort.SearchFloat64s(times, from)) / (to - from)
}

func (r *run) answered(from, to float64) []*call {
	at := func(t float64) int {
		return sort.Search(len(r.answers), func(i int) bool { return r.answers[i].finished >= t })
	}
	return r.answers[at(from):at(to)]
}

// p95 is NaN for a span without answers.
func (r *run) p95(from, to float64) float64 {
	var latencies []float64
	for _, c := range r.answered(from, to) {
		latencies = append(latencies, c.finished-c.sent)
	}
	if slices.Sort(latencies); len(latencies) == 0 {
		return math.NaN()
	}
	return latencies[int(math.Ceil(0.95*float64(len(latencies))))-1]
}

func (r *run) refusals(of *clients, from, to float64) (n float64) {
	for _, c := range r.calls {
		if c.clients == of && c.refused && c.sent >= from && c.sent < to {
			n++
		}
	}
	return n
}

// within records a figure, and a miss if it is out of bounds.
func (r *run) within(what string, value, low, high float64) {
	if r.figures = append(r.figures, figure{what, value}); !(value >= low && value <= high) {
		r.misses = append(r.misses, fmt.Sprintf("%s is %.3g, want %.3g to %.3g", what, value, low, high))
	}
}

// settling returns how long after from it was until all of this held, up to to: in
// every window goodput is 90% of capacity and admissions are within 15% of their
// mean, and each second's p95 is within 1.5 times the target. A window is 3 s, or
// as long as the backend takes for 200 calls.
func (r *run) settling(from, to, capacity, target float64) float64 {
	window := max(3, 200/capacity)
	mean := rate(r.admitted, (from+to)/2, to)
	for t := to - 1; t >= from; t -= 0.25 {
		if r.p95(t, t+1) > 1.5*target || t+window <= to &&
			(rate(r.good, t, t+window) < 0.9*capacity || math.Abs(rate(r.admitted, t, t+window)/mean-1) > 0.15) {
			return t + 0.25 - from
		}
	}
	return 0
}

// until returns how long after from it was until the status stayed as wanted, up to to.
func (r *run) until(from, to float64, wanted func(adaptive.Status) bool) float64 {
	for _, s := range slices.Backward(r.trace) {
		if s.at >= from && s.at <= to && !wanted(s.Status) {
			return s.at - from + 0.1
		}
	}
	return 0
}

func inState(state adaptive.State) func(adaptive.Status) bool {
	return func(s adaptive.Status) bool { return s.State == state }
}

// released is a normal state whose one signal has the given health.
func released(health adaptive.Health) func(adaptive.Status) bool {
	return func(s adaptive.Status) bool { return s.State == adaptive.Normal && s.Signals[0].Health == health }
}
