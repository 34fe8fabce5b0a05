package main

import (
	"math"
	"slices"

	"extauthz/internal/adaptive"
)

const workers = 20

type backend interface {
	serve(finish func(adaptive.Outcome))
}

// work draws the time that a call takes: log-normal, with the given mean.
func (w *world) work(mean, spread float64) float64 {
	return mean * math.Exp(spread*w.rand.NormFloat64()-spread*spread/2)
}

// pool serves calls in order, and works on those that timed out too.
type pool struct {
	world           *world
	workers         int
	service, spread float64
	// extra is latency that takes no worker, and faults the share of calls that fail anyway.
	extra, faults float64
	// backlog, if set, is the queue past which calls fail at once.
	backlog int

	busy  int
	queue []func(adaptive.Outcome)
	// worked is the time that workers have spent.
	worked float64
}

func (p *pool) serve(finish func(adaptive.Outcome)) {
	if p.backlog > 0 && len(p.queue) >= p.backlog {
		finish(adaptive.Errored)
		return
	}
	p.queue = append(p.queue, finish)
	p.resize(p.workers)
}

func (p *pool) resize(workers int) {
	w := p.world
	for p.workers = workers; p.busy < p.workers && len(p.queue) > 0; p.queue = p.queue[1:] {
		finish, took, outcome := p.queue[0], w.work(p.service, p.spread), adaptive.Answered
		if w.rand.Float64() < p.faults {
			outcome = adaptive.Errored
		}
		p.busy++
		w.after(took, func() {
			p.busy, p.worked = p.busy-1, p.worked+took
			w.after(p.extra, func() { finish(outcome) })
			p.resize(p.workers)
		})
	}
}

// thrashing works on all of its calls at once. Past its workers it wastes ever
// more of its time: half of it with halfAt calls too many, and at most 85%.
type thrashing struct {
	world           *world
	service, halfAt float64

	// progress is the work that a call present from the start would have had by updated.
	progress, updated float64
	jobs              []job
	generation        int
}

type job struct {
	done   float64
	finish func(adaptive.Outcome)
}

func (t *thrashing) speed() float64 {
	n := max(float64(len(t.jobs)), workers)
	return workers / n * max(1/(1+(n-workers)/t.halfAt), 0.15)
}

// change brings the progress up to date, alters the jobs, and plans the next finish.
func (t *thrashing) change(alter func()) {
	w := t.world
	t.progress, t.updated = t.progress+t.speed()*(w.now-t.updated), w.now
	alter()
	t.generation++
	if generation := t.generation; len(t.jobs) > 0 {
		w.after(max(t.jobs[0].done-t.progress, 0)/t.speed(), func() {
			if generation == t.generation {
				t.jobs[0].finish(adaptive.Answered)
				t.change(func() { t.jobs = t.jobs[1:] })
			}
		})
	}
}

func (t *thrashing) serve(finish func(adaptive.Outcome)) {
	t.change(func() {
		next := job{done: t.progress + t.world.work(t.service, 0.25), finish: finish}
		at, _ := slices.BinarySearchFunc(t.jobs, next, func(a, b job) int { return int(math.Copysign(1, a.done-b.done)) })
		t.jobs = slices.Insert(t.jobs, at, next)
	})
}
