package sync_test

import (
	"fmt"
	"testing"
	"time"

	"extauthz/internal/meter"
)

func (w *world) wantRemaining(nodes []*node, descriptor string, want int) {
	w.tb.Helper()
	for i, n := range nodes {
		if got := n.remaining(descriptor); got != uint64(want) {
			w.tb.Errorf("node %d has %d left of %s, want %d", i, got, descriptor, want)
		}
	}
}

func TestAJoinerKnowsEveryCountWhenItIsReady(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(100, "hour"))
	const keys = 4000
	for i := range keys {
		w.nodes[i%3].send(0, request(7, fmt.Sprint("k=", i)))
	}
	w.run(time.Second)
	w.nodes[0].dead = true
	w.run(2 * time.Second)

	w.weather = stormy
	joiner := w.start()
	w.runUntil("the joiner is ready", joiner.Ready)
	w.busDown = true
	for i := range keys {
		if got := joiner.remaining(fmt.Sprint("k=", i)); got != 93 {
			t.Fatalf("the joiner has %d left of key %d, want 93", got, i)
		}
	}
}

func TestAJoinerIsExactBeforeItIsReady(t *testing.T) {
	w := newWorld(t, 1, 2, limitOf(100, "hour"))
	spend(w.nodes, 100, "k=a")
	joiner := w.start()
	w.runUntil("the joiner hears a peer", func() bool { return len(joiner.Stats(w.now).Peers) > 0 })
	if joiner.do(request(1, "k=a")).admitted() {
		t.Error("the joiner admitted a call on a spent key")
	}
}

func TestARollingRestartKeepsTheCounts(t *testing.T) {
	for name, end := range map[string]func(*node){"stop": (*node).stop, "crash": func(n *node) { n.dead = true }} {
		w := newWorld(t, 1, 3, limitOf(100, "day"))
		spend(w.nodes, 90, "k=a")
		w.run(100 * time.Millisecond)
		for _, old := range w.nodes[:3] {
			end(old)
			w.run(10 * time.Millisecond)
			w.runUntil("the new node is ready", w.start().Ready)
		}
		w.run(2 * time.Second)
		if got := spend(w.nodes[3:], 30, "k=a"); got != 10 {
			t.Errorf("%s: admitted %d, want the 10 that were left", name, got)
		}
		if peers := w.nodes[3].Stats(w.now).Peers; len(peers) != 2 {
			t.Errorf("%s: peers %v, want only the two new ones", name, peers)
		}
	}
}

func TestAGoodbyeCostsNoWait(t *testing.T) {
	w := newWorld(t, 1, 2, limitOf(10, "minute"))
	w.nodes[0].stop()
	if got := spend(w.nodes[1:], 20, "k=a"); got != 10 || w.late() > 0 {
		t.Errorf("admitted %d of 10, with %d late", got, w.late())
	}
}

func TestAMajorityAllowsTheWholeLimitAfterACrash(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(90, "minute"))
	w.nodes[0].dead = true
	w.run(2 * time.Second)
	if got := w.flood(w.nodes[1:], 900, 0, "k=a"); got != 90 || w.late() > 0 {
		t.Errorf("admitted %d of 90, with %d late", got, w.late())
	}
}

func TestWithoutTheBusNodesKeepToTheirPartsAndThenAgree(t *testing.T) {
	for _, unit := range []string{"minute", "month"} {
		for seed := range uint64(5) {
			w := newWorld(t, seed, 3, limitOf(1000, unit))
			w.flood(w.nodes, 600, time.Second, "k=part")
			w.run(10*time.Second + time.Duration(seed)*70*time.Millisecond)
			w.busDown = true
			// The overload starts before the nodes notice, and goes on after.
			if got := w.flood(w.nodes, 9000, 5*time.Second, "k=part"); got < 400 || got > 403 {
				t.Fatalf("%s: admitted %d of the 400 that were left", unit, got)
			}
			fresh := w.flood(w.nodes, 6000, time.Second, "k=fresh")
			if fresh != 1002 {
				t.Fatalf("%s: admitted %d of a fresh key, want three shares of 334", unit, fresh)
			}
			w.flood(w.nodes, 30, time.Second, "k=light")
			w.busDown = false
			w.run(time.Second)
			w.wantRemaining(w.nodes, "k=light", 970)
		}
	}
}

func TestAnOutageDoesNotLockOutAQuotaThatWasPartSpent(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(1000, "month"))
	w.flood(w.nodes, 600, time.Minute, "k=a")
	w.busDown = true
	w.run(time.Minute)
	if got := w.flood(w.nodes, 3000, time.Second, "k=a"); got < 390 || got > 403 {
		t.Errorf("admitted %d of the 400 that were left", got)
	}
}

func TestSplits(t *testing.T) {
	for _, test := range []struct{ nodes, cutOff, want int }{
		{nodes: 2, cutOff: 1, want: 60 + 60},
		{nodes: 4, cutOff: 2, want: 60 + 60},
		{nodes: 3, cutOff: 1, want: 120 + 40},
		{nodes: 5, cutOff: 2, want: 120 + 48},
	} {
		w := newWorld(t, 1, test.nodes, limitOf(120, "minute"))
		for _, n := range w.nodes[:test.cutOff] {
			n.side = 1
		}
		w.run(2 * time.Second)
		if got := w.flood(w.nodes, 1200, time.Second, "k=a"); got != test.want || w.late() > 0 {
			t.Errorf("%+v: admitted %d, with %d late", test, got, w.late())
		}
	}
}

func TestASilentPeerIsForgottenOnlyWhileTheBusIsReachable(t *testing.T) {
	w := newWorld(t, 1, 2, limitOf(100, "second"))
	w.nodes[0].dead, w.busDown = true, true
	w.run(time.Minute)
	w.wantRemaining(w.nodes[1:], "k=a", 50)
	w.busDown = false
	w.run(31 * time.Second)
	w.wantRemaining(w.nodes[1:], "k=a", 100)
}

func TestAFrozenNodeWakesWithoutSpendingAStaleShare(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(90, "minute"))
	frozen := w.nodes[0]
	frozen.thaw = w.now.Add(5 * time.Second)
	// This call is the first thing that the node sees when it wakes.
	first := frozen.send(0, request(1, "k=a"))
	w.run(2 * time.Second)
	w.flood(w.nodes[1:], 90, 0, "k=a")
	w.run(4 * time.Second)
	if first.settled.IsZero() || first.admitted() {
		t.Errorf("the woken node's verdict was %+v, want a refusal", first.Verdict)
	}
}

func TestSlowPeersCostEachNodeAtMostOneCallMore(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(100, "minute"))
	w.weather.delay = 100 * time.Millisecond
	if got := w.flood(w.nodes, 1000, 10*time.Millisecond, "k=a"); got != 102 || w.late() == 0 {
		t.Errorf("admitted %d with %d late, want three shares of 34", got, w.late())
	}
}

func TestLostAnnouncementsAreMadeUpFor(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(1000, "hour"))
	w.weather.loss = 0.3
	for i := range 200 {
		w.nodes[i%3].send(time.Duration(i)*10*time.Millisecond, request(3, fmt.Sprint("k=", i)))
	}
	w.run(2 * time.Second)
	w.weather = calm
	w.run(2 * time.Second)
	for i := range 200 {
		w.wantRemaining(w.nodes, fmt.Sprint("k=", i), 997)
	}
}

func TestClocksThatDifferLoseNothingWithinTheWindow(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(50, "minute"))
	w.nodes[1].skew, w.nodes[2].skew = 3*time.Second, 7*time.Second
	w.run(time.Second)
	if got := w.flood(w.nodes, 500, 40*time.Second, "k=a"); got != 50 {
		t.Errorf("admitted %d of 50", got)
	}
}

func FuzzReceive(f *testing.F) {
	w := newWorld(f, 1, 2, limitOf(2, "minute"))
	w.tap = func(data []byte) { f.Add(data) }
	spend(w.nodes, 3, "k=a")
	w.runUntil("a joiner is ready", w.start().Ready)
	f.Fuzz(func(t *testing.T, data []byte) {
		w := newWorld(t, 1, 2, limitOf(2, "minute"))
		w.nodes[0].Receive(w.now, data)
		w.run(2 * time.Second)
		w.checkWait(w.nodes[0].do(request(1, "k=a")))
	})
}

func TestOneWrongClockChangesNoVerdict(t *testing.T) {
	for _, nodes := range []int{2, 3, 5} {
		for _, step := range []time.Duration{time.Hour, -time.Hour, 400 * 24 * time.Hour} {
			w := newWorld(t, 1, nodes, limitOf(10, "minute"))
			spend(w.nodes, 6, "k=a")
			w.nodes[0].skew = step
			w.run(time.Second)
			joiner := w.startWithSkew(-3 * step)
			w.runUntil("a joiner is ready", joiner.Ready)
			w.run(15 * time.Second)
			first := spend(w.nodes, 20, "k=a")
			w.run(62 * time.Second)
			if second := spend(w.nodes, 20, "k=a"); first != 4 || second != 10 {
				t.Errorf("%d nodes, a step of %v: admitted %d and then %d, want 4 and 10", nodes, step, first, second)
			}
			if skew := w.nodes[0].Stats(w.now).Skew; (skew - step).Abs() > time.Second {
				t.Errorf("the node reports a skew of %v, want %v", skew, step)
			}
		}
	}
}

func TestTheClusterFollowsAStepOfMostClocks(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		w := newWorld(t, 1, 3, limitOf(10, "minute"))
		w.nodes[0].skew, w.nodes[1].skew = step, step
		w.run(11 * time.Second)
		for i, n := range w.nodes {
			if off := n.At(w.now).Sub(meter.At(w.now.Add(step))); off.Abs() > time.Millisecond {
				t.Errorf("node %d is %v off the majority's time", i, off)
			}
		}
	}
}

func TestARestartedNodeLeavesUnreachablePeersTheirParts(t *testing.T) {
	w := newWorld(t, 1, 0, limitOf(30, "hour"))
	w.busDown = true
	for range 3 {
		w.start().Assume(3)
	}
	w.run(3 * time.Second)
	if got := w.flood(w.nodes, 300, time.Second, "k=a"); got != 30 {
		t.Errorf("admitted %d of 30 without the bus", got)
	}
	w.busDown = false
	w.run(2 * time.Second)
	if got, peers := spend(w.nodes[:1], 40, "k=b"), w.nodes[0].Stats(w.now).Peers; got != 30 || len(peers) != 2 {
		t.Errorf("admitted %d of 30 on one node, whose peers are %+v", got, peers)
	}

	w = newWorld(t, 1, 0, limitOf(30, "hour"))
	first := w.start()
	first.Assume(3)
	w.runUntil("the first node is ready", first.Ready)
	if got := spend(w.nodes, 40, "k=a"); got != 30 {
		t.Errorf("admitted %d of 30 on the first node to come back", got)
	}
}

func TestAPanicInAWaitingCallFailsOnlyThatCall(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(1, "minute"))
	broken, sound := w.nodes[0].send(0, request(1, "k=a")), w.nodes[0].send(0, request(1, "k=b"))
	w.run(time.Microsecond)
	broken.Verdict.Details = nil
	if w.run(time.Millisecond); broken.failure == nil || !sound.admitted() || spend(w.nodes, 3, "k=c") != 1 {
		t.Errorf("the broken call ended with %v, and the sound one with %+v", broken.failure, sound.Verdict)
	}
}

func TestNodesThatComeBackOneByOneHandOutNoPartTwice(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(99, "hour"))
	w.nodes[1].side, w.nodes[2].side = 1, 2
	w.run(2 * time.Second)
	admitted := w.flood(w.nodes, 300, time.Second, "k=a")
	w.nodes[1].side = 0
	admitted += w.flood(w.nodes, 300, 2*time.Second, "k=a")
	w.nodes[2].side = 0
	if admitted += w.flood(w.nodes, 300, 2*time.Second, "k=a"); admitted != 99 {
		t.Errorf("admitted %d of 99", admitted)
	}
}

func TestASlowBusDoesNotPassForSkew(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(1, "hour"))
	w.weather.delay = 400 * time.Millisecond
	if w.run(30 * time.Second); w.nodes[0].At(w.now) != meter.At(w.now) {
		t.Errorf("the time is %v off", w.nodes[0].At(w.now).Sub(meter.At(w.now)))
	}
}
