package sync_test

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
	"extauthz/internal/sync"
)

// weather is how the simulated network treats each message.
type weather struct {
	delay, jitter time.Duration
	loss, repeat  float64
	// reorder lets a message overtake earlier ones on its link.
	reorder bool
}

var (
	calm   = weather{delay: 30 * time.Microsecond, jitter: 40 * time.Microsecond}
	stormy = weather{delay: 10 * time.Microsecond, jitter: 100 * time.Microsecond, loss: 0.01, repeat: 0.05, reorder: true}
)

// world runs real limiters and protocols on a simulated clock and network.
type world struct {
	tb      testing.TB
	rand    *rand.Rand
	rules   *rules.Set
	weather weather
	now     time.Time
	events  events
	serial  int
	nodes   []*node
	// busDown stops every message, and tells the nodes so.
	busDown bool
	// decided lists the calls in the order that they were settled.
	decided         []*call
	messages, bytes int
	// tap, if set, sees each message that is published.
	tap func(data []byte)
}

type event struct {
	at     time.Time
	serial int
	run    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at.Before(e[j].at) || e[i].at.Equal(e[j].at) && e[i].serial < e[j].serial
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func parseRules(tb testing.TB, descriptors string) *rules.Set {
	tb.Helper()
	set, problems := rules.Parse([]rules.File{{Name: "sim.yaml", Data: []byte("domain: sim\n" + descriptors)}})
	if set == nil {
		tb.Fatal(problems)
	}
	return set
}

// newWorld returns a cluster whose nodes are ready and hear each other.
func newWorld(tb testing.TB, seed uint64, nodes int, descriptors string) *world {
	tb.Helper()
	w := &world{
		tb: tb, rand: rand.New(rand.NewPCG(seed, 0)), rules: parseRules(tb, descriptors), weather: calm,
		now: time.Date(2027, time.March, 10, 12, 0, 0, 0, time.UTC),
	}
	for range nodes {
		w.start()
	}
	w.runUntil("the nodes are ready", func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool { return !n.Ready() })
	})
	w.run(10 * time.Millisecond)
	return w
}

func (w *world) after(d time.Duration, run func()) {
	w.serial++
	heap.Push(&w.events, event{at: w.now.Add(max(d, 0)), serial: w.serial, run: run})
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && !w.events[0].at.After(end) {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
	}
	w.now = end
}

// runUntil returns how long it took for done to hold.
func (w *world) runUntil(what string, done func() bool) time.Duration {
	w.tb.Helper()
	began := w.now
	for !done() {
		if w.run(200 * time.Microsecond); w.now.Sub(began) > time.Minute {
			w.tb.Fatalf("still waiting after a minute until %s", what)
		}
	}
	return w.now.Sub(began)
}

// late is the number of late decisions on all nodes.
func (w *world) late() (total uint64) {
	for _, n := range w.nodes {
		total += n.Stats(w.now).Late
	}
	return total
}

func (w *world) rounds() (total uint64) {
	for _, n := range w.nodes {
		total += n.Stats(w.now).Rounds
	}
	return total
}

// node is one process. It is its protocol's Transport.
type node struct {
	*sync.Protocol
	w        *world
	table    *counter.Table
	subjects []string
	// side is the node's part of a split network.
	side int
	skew time.Duration
	dead bool
	// thaw is when a frozen node runs again.
	thaw time.Time
	// arrival is when the latest message from each sender will have come.
	arrival map[*node]time.Time
	// The numbers of the latest alarms; earlier ones are void.
	tick, announce int
}

func (w *world) start() *node { return w.startWithSkew(0) }

func (w *world) startWithSkew(skew time.Duration) *node {
	n := &node{w: w, skew: skew, arrival: map[*node]time.Time{}}
	n.table = counter.New(counter.Options{Self: meter.NodeID(w.rand.Uint32() | 1), MaxBytes: 1 << 30, Announce: true})
	n.Protocol = sync.NewProtocol(w.now, limiter.New(n.table, w.rules, limiter.Options{}), n, alarms{n})
	n.subjects = n.Subjects()
	w.nodes = append(w.nodes, n)
	alarms{n}.Tick(0)
	alarms{n}.Announce()
	return n
}

func (n *node) clock() time.Time { return n.w.now }

// after runs something on the node, once it is able to.
func (n *node) after(d time.Duration, run func()) {
	n.w.after(d, func() {
		if n.w.now.Before(n.thaw) {
			n.after(n.thaw.Sub(n.w.now), run)
		} else if !n.dead {
			run()
		}
	})
}

func (n *node) stop() {
	n.Leave(n.clock())
	n.dead = true
}

func (n *node) Reachable() bool { return !n.w.busDown }

func (n *node) Publish(subject string, data []byte, _ bool) {
	w := n.w
	if w.tap != nil {
		w.tap(data)
	}
	for _, to := range w.nodes {
		if to == n || to.dead || to.side != n.side || w.busDown || !slices.Contains(to.subjects, subject) {
			continue
		}
		w.messages, w.bytes = w.messages+1, w.bytes+len(data)
		for again := w.rand.Float64() >= w.weather.loss; again; again = w.rand.Float64() < w.weather.repeat {
			at := w.now.Add(w.weather.delay + time.Duration(w.rand.Int64N(int64(w.weather.jitter)+1)))
			if !w.weather.reorder && at.Before(to.arrival[n]) {
				at = to.arrival[n]
			}
			to.arrival[n] = at
			to.after(at.Sub(w.now), func() { to.Receive(to.clock(), data) })
		}
	}
}

type alarms struct{ n *node }

func (a alarms) Tick(d time.Duration) {
	a.n.tick++
	mine := a.n.tick
	a.n.after(d, func() {
		if a.n.tick == mine {
			a.n.Tick(a.n.clock())
		}
	})
}

func (a alarms) Wall(now time.Time) meter.Time { return meter.At(now.Add(a.n.skew)) }

func (a alarms) Announce() { a.announceAfter(0) }

func (a alarms) announceAfter(d time.Duration) {
	a.n.announce++
	mine := a.n.announce
	a.n.after(d, func() {
		if a.n.announce == mine {
			a.announceAfter(a.n.Announce(a.n.clock()))
		}
	})
}

// call is one call to one node.
type call struct {
	limiter.Call
	sent, settled time.Time
	failure       error
	// then, if set, runs just after the call is settled.
	then func()
}

func (c *call) admitted() bool { return !c.settled.IsZero() && !c.Verdict.Refused }

// request builds a call with a descriptor for each "key=value".
func request(cost uint64, descriptors ...string) *call {
	c := &call{Request: limiter.Request{Domain: "sim", Hits: cost}}
	for _, text := range descriptors {
		key, value, _ := strings.Cut(text, "=")
		c.Request.Descriptors = append(c.Request.Descriptors, limiter.Descriptor{Entries: []rules.Entry{{Key: key, Value: value}}})
	}
	return c
}

// send makes a call after d, with Envoy's default deadline.
func (n *node) send(d time.Duration, c *call) *call {
	w := n.w
	n.after(d, func() {
		c.sent = w.now
		done := func(failure error) {
			c.failure = failure
			c.settled = w.now
			if w.decided = append(w.decided, c); c.then != nil {
				w.after(0, c.then)
			}
		}
		if n.Begin(n.clock(), &c.Call) {
			done(nil)
		} else {
			n.Wait(n.clock(), n.clock().Add(20*time.Millisecond), &c.Call, done)
		}
	})
	return c
}

// do makes a call and runs the world until it is settled.
func (n *node) do(c *call) *call {
	n.w.tb.Helper()
	n.send(0, c)
	n.w.runUntil("a call is settled", func() bool { return !c.settled.IsZero() })
	return c
}

// spend makes calls one after another, to the nodes in turn, and returns how
// many were admitted.
func spend(nodes []*node, calls int, descriptor string) (admitted int) {
	for i := range calls {
		if nodes[i%len(nodes)].do(request(1, descriptor)).admitted() {
			admitted++
		}
	}
	return admitted
}

// flood sends calls evenly over a span, to the nodes in turn, and returns how
// many were admitted.
func (w *world) flood(nodes []*node, calls int, span time.Duration, descriptor string) (admitted int) {
	w.tb.Helper()
	sent := make([]*call, calls)
	for i := range sent {
		sent[i] = nodes[i%len(nodes)].send(span*time.Duration(i)/time.Duration(calls), request(1, descriptor))
	}
	w.run(span + 10*time.Millisecond)
	for _, c := range sent {
		w.checkWait(c)
		if c.admitted() {
			admitted++
		}
	}
	return admitted
}

func (w *world) checkWait(c *call) {
	w.tb.Helper()
	if c.failure != nil {
		w.tb.Fatal(c.failure)
	}
	if wait := c.settled.Sub(c.sent); c.settled.IsZero() || wait > 10*time.Millisecond {
		w.tb.Fatalf("a call sent at %v was settled at %v, want within 10 ms", c.sent, c.settled)
	}
}

// remaining is what a look at the node shows.
func (n *node) remaining(descriptor string) uint64 {
	c := request(1, descriptor)
	c.Request.Descriptors[0].HasHits = true
	return n.do(c).Verdict.Statuses[0].Remaining
}
