package sync_test

import (
	"fmt"
	"math"
	"testing"
	"time"
)

// bucket is a token bucket's rule, and the single bucket that it is held to.
type bucket struct{ perSecond, burst uint64 }

func (b bucket) rule(key string) string {
	return fmt.Sprintf("\n  - {key: %s, rate_limit: {unit: second, requests_per_unit: %d, algorithm: token_bucket, burst: %d}}",
		key, b.perSecond, b.burst)
}

func (b bucket) exact() exactLimit {
	return exactLimit{b.burst, time.Second, func(_ exactLimit, admitted []*call, at time.Time) (least, most uint64) {
		debt := b.debt(admitted, at)
		// The tolerance is for rounding to nanoseconds.
		return uint64(math.Ceil(max(debt-1e-4, 0))), uint64(math.Ceil(debt + float64(b.burst)/32))
	}}
}

// debt is how many tokens the bucket lacks at a time.
func (b bucket) debt(admitted []*call, at time.Time) (debt float64) {
	for i, c := range admitted {
		next := at
		if i+1 < len(admitted) {
			next = admitted[i+1].settled
		}
		debt = max(debt+float64(c.Request.Hits)-next.Sub(c.settled).Seconds()*float64(b.perSecond), 0)
	}
	return debt
}

func TestAClusterDecidesAsOneTokenBucket(t *testing.T) {
	acrossClusters(t, func(amount uint64) (string, map[string]exactLimit) {
		even, deep, shallow := bucket{amount, amount}, bucket{amount, 4 * amount}, bucket{10 * amount, amount}
		return even.rule("even") + deep.rule("deep") + shallow.rule("shallow"),
			map[string]exactLimit{"even": even.exact(), "deep": deep.exact(), "shallow": shallow.exact()}
	})
}

func TestAnOverloadedBucketAdmitsItsBurstAndThenItsRate(t *testing.T) {
	for _, nodes := range []int{1, 3, 5, 50} {
		b := bucket{perSecond: 20, burst: 100}
		w := newWorld(t, 1, nodes, "descriptors:"+b.rule("k"))
		burst, steady := w.flood(w.nodes, 1000, 0, "k=a"), w.flood(w.nodes, 600, 3*time.Second, "k=a")
		overshoots, falseRefusals := w.judge(map[string]exactLimit{"k": b.exact()})
		if burst != 100 || steady < 59 || steady > 60 || overshoots+falseRefusals > 0 || w.late() > 0 {
			t.Errorf("%d nodes: admitted %d of a burst and %d in 3 s, want 100 and 60; %d overshoots, %d false refusals, %d late",
				nodes, burst, steady, overshoots, falseRefusals, w.late())
		}
	}
}

func TestABucketsRetryAfterIsEnoughAndNoMore(t *testing.T) {
	for _, nodes := range []int{1, 3, 12, 50} {
		b := bucket{perSecond: 16, burst: 32}
		w := newWorld(t, 1, nodes, "descriptors:"+b.rule("k"))
		anyNode := func() *node { return w.nodes[w.rand.IntN(nodes)] }
		var admitted []*call
		for refusals := 0; refusals < 10; {
			cost := 1 + w.rand.Uint64N(12)
			c := anyNode().do(request(cost, "k=a"))
			if !c.admitted() {
				refusals++
				lack := b.debt(admitted, c.settled) + float64(cost) - float64(b.burst)
				wait, need := c.Verdict.RetryAfter, lack/float64(b.perSecond)
				// Rounded up to a second at most.
				if wait.Seconds() < need-1e-6 || wait.Seconds() > math.Ceil(need+2.0/32) {
					t.Fatalf("%d nodes: told to wait %s, and a single bucket needs %.3fs", nodes, wait, need)
				}
				w.run(wait)
				if c = anyNode().do(request(cost, "k=a")); !c.admitted() {
					t.Fatalf("%d nodes: a cost of %d was refused again after %s", nodes, cost, wait)
				}
			}
			admitted = append(admitted, c)
		}
		if c := anyNode().do(request(b.burst+1, "k=a")); c.admitted() || c.Verdict.RetryAfter > 0 {
			t.Errorf("%d nodes: a cost past the burst gets %+v, want a refusal with no wait", nodes, c.Verdict)
		}
	}
}

func TestABucketOutlivesTheNodesThatDrainedIt(t *testing.T) {
	w := newWorld(t, 1, 3, "descriptors:"+bucket{perSecond: 1, burst: 100}.rule("k"))
	began, old := w.now, w.nodes
	admitted := w.flood(old, 90, 2*time.Second, "k=a")
	for _, n := range old {
		fresh := w.start()
		w.runUntil("the new node is ready", fresh.Ready)
		n.stop()
		w.run(time.Second)
	}
	want := 100 + int(w.now.Sub(began).Seconds())
	if admitted += w.flood(w.nodes[3:], 200, 0, "k=a"); admitted != want {
		t.Errorf("admitted %d in %s, want %d", admitted, w.now.Sub(began), want)
	}
}
