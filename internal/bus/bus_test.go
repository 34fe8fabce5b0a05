package bus

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// kinds make the options of n nodes on each kind of NATS.
var kinds = map[string]func(t testing.TB, n int) []Options{
	"existing": func(t testing.TB, n int) []Options {
		return slices.Repeat([]Options{{URLs: urlOf(startNATS(t, &server.Options{}))}}, n)
	},
	"embedded": seeded,
}

// onEachKind runs test with two nodes that have not started.
func onEachKind(t *testing.T, test func(t *testing.T, a, b *node)) {
	t.Parallel()
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			options := kind(t, 2)
			test(t, newNode(t, options[0]), newNode(t, options[1]))
		})
	}
}

func TestEachUrgencyKeepsOrderAndNothingEchoes(t *testing.T) {
	onEachKind(t, func(t *testing.T, a, b *node) {
		linked(t, a.start(t), b.start(t))
		const each, urgentSize, bulkSize = 1000, 8, 2000
		for i := range each {
			a.Publish("data", numbered(i, bulkSize), false)
			a.Publish("data", numbered(i, urgentSize), true)
		}
		next := map[int]int{}
		for _, data := range b.await(t, 2*each) {
			if got := numberOf(data); got != next[len(data)] {
				t.Fatalf("of the %d-byte messages, got number %d, want %d", len(data), got, next[len(data)])
			}
			next[len(data)]++
		}
		// An echo would have come before this answer.
		b.Publish("data", []byte("answer"), true)
		if got := a.await(t, 1); string(got[0]) != "answer" {
			t.Errorf("the publisher received %d of its own messages", len(got))
		}
		a.stop()
		out, in := a.Stats(), b.Stats()
		if min(out.MessagesOut, in.MessagesIn) < 2*each || min(out.BytesOut, in.BytesIn) < each*(urgentSize+bulkSize) || out.Backlog != 0 {
			t.Errorf("publisher's stats %+v, subscriber's %+v", out, in)
		}
	})
}

func TestGoodbyeIsFlushed(t *testing.T) {
	onEachKind(t, func(t *testing.T, a, b *node) {
		linked(t, a.start(t), b.start(t))
		for i := range 100 {
			a.Publish("data", numbered(i, 2000), false)
		}
		a.Publish("data", []byte("goodbye"), true)
		a.stop()
		b.await(t, 101)
		if a.Reachable() {
			t.Error("a stopped bus is reachable")
		}
	})
}

func TestBusySubscriptionHoldsUpNoOther(t *testing.T) {
	onEachKind(t, func(t *testing.T, a, b *node) {
		release := make(chan struct{})
		var entered, left atomic.Bool
		b.Subscribe("slow", func([]byte) {
			entered.Store(true)
			<-release
			left.Store(true)
		})
		linked(t, a.start(t), b.start(t))
		eventually(t, "the handler is busy", func() bool {
			a.Publish("slow", nil, true)
			return entered.Load()
		})
		a.Publish("data", nil, true)
		b.await(t, 1)

		go func() {
			for b.link.Load() != 0 {
				sleep(t.Context(), watchInterval)
			}
			close(release)
		}()
		b.stop()
		if !left.Load() {
			t.Error("Run returned while a handler was running")
		}
	})
}

func TestOversizedMessageIsDroppedAlone(t *testing.T) {
	onEachKind(t, func(t *testing.T, a, b *node) {
		linked(t, a.start(t), b.start(t))
		before := a.Stats().Dropped
		a.Publish("data", make([]byte, 2<<20), false)
		a.Publish("data", []byte("next"), false)
		if got := b.await(t, 1); string(got[0]) != "next" {
			t.Errorf("received %d bytes first", len(got[0]))
		}
		if got := a.Stats().Dropped - before; got != 1 {
			t.Errorf("dropped %d, want 1", got)
		}
	})
}

func TestUrgentOvertakesBulk(t *testing.T) {
	t.Parallel()
	s := startNATS(t, &server.Options{})
	p := startProxy(t, s.Addr().String())
	a, b := startNode(t, Options{URLs: []string{p.address}}), startNode(t, Options{URLs: urlOf(s)})
	linked(t, a, b)

	const run = 200
	bulk := make([]byte, 64<<10)
	thaw := p.freeze(t)
	for range run {
		a.Publish("data", bulk, false)
	}
	before := a.Stats().MessagesOut
	a.Publish("data", nil, true)
	eventually(t, "a message leaves", func() bool { return a.Stats().MessagesOut > before })
	thaw()
	place := slices.IndexFunc(b.await(t, run+1), func(data []byte) bool { return len(data) == 0 })
	if place > run/2 {
		t.Errorf("the urgent message came after %d of %d bulk ones", place, run)
	}
}

func TestQueueIsBounded(t *testing.T) {
	fill := func(size int) (n int) {
		q := newQueue(1000)
		for q.push(message{data: make([]byte, size)}) {
			n++
		}
		if got := q.bytes.Load(); got != int64(n*size) {
			t.Errorf("%d messages of %d bytes count as %d bytes", n, size, got)
		}
		return n
	}
	if got := fill(300); got != 3 {
		t.Errorf("1000 bytes hold %d messages of 300", got)
	}
	if got := fill(0); got != queueLength {
		t.Errorf("the queue holds %d empty messages, want %d", got, queueLength)
	}
}

// BenchmarkRound times an ask to four peers and their answers, on an idle bus
// and while one of them sends bulk messages as fast as it may.
func BenchmarkRound(b *testing.B) {
	for name, kind := range kinds {
		b.Run(name+"/idle", func(b *testing.B) { benchmarkRound(b, kind(b, 5), 0) })
		b.Run(name+"/bulk", func(b *testing.B) { benchmarkRound(b, kind(b, 5), 1<<20) })
	}
}

func benchmarkRound(b *testing.B, options []Options, backlog int) {
	var nodes []*node
	answers := make(chan struct{}, len(options))
	for i, o := range options {
		n := newNode(b, o)
		if i == 0 {
			n.Subscribe("answer", func([]byte) { answers <- struct{}{} })
			n.Subscribe("table", func([]byte) {})
		}
		n.Subscribe("ask", func(data []byte) { n.Publish("answer", data, true) })
		nodes = append(nodes, n.start(b))
	}
	linked(b, nodes...)
	ask, table := make([]byte, 200), make([]byte, 64<<10)
	for b.Loop() {
		for nodes[1].Stats().Backlog < backlog {
			nodes[1].Publish("table", table, false)
		}
		nodes[0].Publish("ask", ask, true)
		for range nodes[1:] {
			<-answers
		}
	}
	b.ReportMetric(float64(nodes[0].Stats().BytesIn)/1e6/b.Elapsed().Seconds(), "MB/s")
}
