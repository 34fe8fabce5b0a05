package main

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// world is clients, Envoy, a cluster and a backend, on a simulated clock in
// seconds. The nodes' limiters and governors are the real ones. They share one
// table, which is how an exact cluster behaves.
type world struct {
	rand   *rand.Rand
	now    float64
	events events

	nodes   []*node
	backend backend
	log     accessLog
	// timeout is how long Envoy waits for the backend.
	timeout float64
	// gossipLoss is the share of messages between nodes that are lost.
	gossipLoss float64
	// sticky sends all of a client's calls to one node.
	sticky bool

	calls []*call
	trace []snapshot
	news  []adaptive.Status
	turn  int
	asked limiter.Call
}

type node struct {
	limiter  *limiter.Limiter
	governor *adaptive.Governor
	dead     bool
}

// call is one request. Its outcome is valid once it has finished.
type call struct {
	clients        *clients
	sent, finished float64
	refused        bool
	outcome        adaptive.Outcome
}

type snapshot struct {
	at float64
	adaptive.Status
}

type event struct {
	at  float64
	run func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) at(t float64, run func()) { heap.Push(&w.events, event{at: t, run: run}) }

func (w *world) after(d float64, run func()) { w.at(w.now+d, run) }

func (w *world) every(d float64, run func()) {
	w.after(d, func() {
		run()
		w.every(d, run)
	})
}

func (w *world) run(until float64) {
	for w.events[0].at <= until {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
	}
	w.now = until
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

func (w *world) clock() time.Time {
	return time.Date(2027, time.March, 10, 12, 0, 0, 0, time.UTC).Add(duration(w.now))
}

// newWorld starts nodes whose load has the given signals. Each key's limit is
// perSecond, with the given keys added to its adaptive.
func newWorld(seed uint64, nodes int, signals string, perSecond float64, more string) *world {
	text := fmt.Sprintf("domain: sim\nload: {backend: {%s}}\ndescriptors:\n", signals)
	for priority := range rules.Priority(rules.Priorities) {
		text += fmt.Sprintf("  - {key: %s, rate_limit: {unit: minute, requests_per_unit: %.0f, adaptive: {load: backend, priority: %[1]s, %[3]s}}}\n",
			priority, 60*perSecond, more)
	}
	set, problems := rules.Parse([]rules.File{{Name: "sim.yaml", Data: []byte(text)}})
	if set == nil {
		panic(fmt.Sprint(problems))
	}
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), log: accessLog{flush: 0.1}, timeout: 15}
	table := counter.New(counter.Options{Self: 1, MaxBytes: 1 << 30})
	for range nodes {
		w.startNode(table, set)
	}
	w.log.open(w)
	w.after(0.05, func() {
		w.every(0.1, func() { w.trace = append(w.trace, snapshot{w.now, w.live(len(w.nodes) - 1).governor.Status()[0]}) })
	})
	return w
}

func (w *world) startNode(table *counter.Table, set *rules.Set) {
	n, view := &node{}, meter.Alone(meter.NodeID(len(w.nodes)+1))
	w.nodes = append(w.nodes, n)
	n.governor = adaptive.New(adaptive.Options{
		View: func() *meter.View { return &view },
		Publish: func(data []byte) {
			for _, peer := range w.nodes {
				if peer != n && w.rand.Float64() >= w.gossipLoss {
					w.after(0.002*w.rand.Float64(), func() { peer.governor.Receive(w.clock(), data) })
				}
			}
		},
		Changed: func(_, after adaptive.Status) {
			if n == w.nodes[len(w.nodes)-1] {
				w.news = append(w.news, after)
			}
		},
	})
	n.limiter = limiter.New(table, set, limiter.Options{Governor: n.governor})
	var tick func()
	tick = func() {
		if !n.dead {
			w.after(n.governor.Tick(w.clock()).Seconds(), tick)
		}
	}
	w.after(0.001*float64(view.Self), tick)
}

// live returns the first node from the given one onwards that is running.
func (w *world) live(i int) *node {
	for w.nodes[i%len(w.nodes)].dead {
		i++
	}
	return w.nodes[i%len(w.nodes)]
}

// clients is a crowd of callers with a key each, who call at random.
type clients struct {
	name     string
	count    int
	priority rules.Priority
	// rate is the calls a second of all together. It never passes peak.
	rate func(t float64) float64
	peak float64
}

func (w *world) add(c *clients) *clients {
	var next func()
	next = func() {
		if w.rand.Float64()*c.peak < c.rate(w.now) {
			w.send(c, w.rand.IntN(c.count))
		}
		w.after(w.rand.ExpFloat64()/c.peak, next)
	}
	w.after(w.rand.ExpFloat64()/c.peak, next)
	return c
}

func (w *world) send(from *clients, client int) {
	if w.turn++; w.sticky {
		w.turn = client
	}
	w.asked.Request = limiter.Request{Domain: "sim", Descriptors: []limiter.Descriptor{{
		Entries: []rules.Entry{{Key: from.priority.String(), Value: from.name + strconv.Itoa(client)}},
	}}}
	l := w.live(w.turn).limiter
	l.Prepare(meter.At(w.clock()), &w.asked)
	l.Try(meter.At(w.clock()), &w.asked, limiter.Basis{})
	c := &call{clients: from, sent: w.now, refused: w.asked.Verdict.Refused}
	if w.calls = append(w.calls, c); c.refused {
		w.log.entries = true
		return
	}
	finish := func(outcome adaptive.Outcome) {
		if c.finished == 0 {
			c.finished, c.outcome = w.now, outcome
			w.log.add(w, c)
		}
	}
	w.after(w.timeout, func() { finish(adaptive.TimedOut) })
	w.backend.serve(finish)
}

// accessLog is Envoy's stream to the last node.
type accessLog struct {
	flush, delay float64
	// loss is the share of batches that never arrive, and skew the error of Envoy's clock.
	loss, skew float64
	stream     *adaptive.Log
	batch      []adaptive.Sample
	entries    bool
}

func (l *accessLog) add(w *world, c *call) {
	l.entries = true
	l.batch = append(l.batch, adaptive.Sample{
		Cluster: []byte("backend"), Finished: w.clock().Add(duration(l.skew)), Latency: duration(w.now - c.sent), Outcome: c.outcome,
	})
}

func (l *accessLog) open(w *world) {
	l.stream = w.nodes[len(w.nodes)-1].governor.OpenLog()
	var flush func()
	flush = func() {
		if batch := l.batch; l.entries && w.rand.Float64() >= l.loss {
			w.after(l.delay, func() { l.stream.Batch(w.clock(), batch) })
		}
		l.batch, l.entries = nil, false
		w.after(l.flush*1.003, flush)
	}
	w.after(l.flush*w.rand.Float64(), flush)
}
