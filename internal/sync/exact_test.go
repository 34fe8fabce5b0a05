package sync_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

// exactLimit is one limit of a single limiter that remembers every call.
type exactLimit struct {
	amount uint64
	period time.Duration
	// used is what counts at a time, given the calls admitted until then. It is
	// least for a perfect limiter, and most with the error that the docs allow.
	used func(l exactLimit, admitted []*call, at time.Time) (least, most uint64)
}

func spentSince(admitted []*call, since time.Time) (total uint64) {
	for _, c := range admitted {
		if c.settled.After(since) {
			total += c.Request.Hits
		}
	}
	return total
}

func slidingUse(l exactLimit, admitted []*call, at time.Time) (least, most uint64) {
	return spentSince(admitted, at.Add(-l.period)), spentSince(admitted, at.Add(-l.period-l.period/64)) + l.amount/256
}

func fixedUse(l exactLimit, admitted []*call, at time.Time) (least, most uint64) {
	used := spentSince(admitted, at.Truncate(l.period).Add(-1))
	return used, used
}

// judge holds each settled call to the exact limiter, and returns the calls that
// went past a limit or were refused although they fitted.
func (w *world) judge(limits map[string]exactLimit) (overshoots, falseRefusals int) {
	admitted := map[string][]*call{}
	for _, c := range w.decided {
		w.checkWait(c)
		fits, mayRefuse := true, false
		for _, d := range c.Request.Descriptors {
			l, count := limits[d.Entries[0].Key], fmt.Sprint(d.Entries)
			least, most := l.used(l, admitted[count], c.settled)
			fits = fits && least+c.Request.Hits <= l.amount
			mayRefuse = mayRefuse || most+c.Request.Hits > l.amount
			if c.admitted() {
				admitted[count] = append(admitted[count], c)
			}
		}
		if c.admitted() && !fits {
			overshoots++
		} else if !c.admitted() && !mayRefuse {
			falseRefusals++
		}
	}
	return overshoots, falseRefusals
}

// randomTraffic sends bursts of calls with mixed costs and up to three keys.
func (w *world) randomTraffic(keys []string, amount uint64) (sent int) {
	var at time.Duration
	for range 1 + w.rand.IntN(4) {
		span := time.Duration(w.rand.Int64N(int64(time.Microsecond) << w.rand.IntN(20)))
		nodes, maxCost := w.nodes[:1+w.rand.IntN(len(w.nodes))], 1+w.rand.Uint64N(1+amount/4)
		for range 20 + w.rand.IntN(100) {
			var descriptors []string
			for _, i := range w.rand.Perm(len(keys))[:1+w.rand.IntN(min(3, len(keys)))] {
				descriptors = append(descriptors, fmt.Sprintf("%s=%d", keys[i], w.rand.IntN(2)))
			}
			delay := at + time.Duration(w.rand.Int64N(int64(span)+1))
			nodes[w.rand.IntN(len(nodes))].send(delay, request(1+w.rand.Uint64N(maxCost), descriptors...))
			sent++
		}
		at += span + time.Duration(w.rand.Int64N(int64(700*time.Millisecond)))
	}
	w.run(at + 10*time.Millisecond)
	return sent
}

func TestAClusterDecidesAsOneExactLimiter(t *testing.T) {
	acrossClusters(t, func(amount uint64) (string, map[string]exactLimit) {
		descriptors := fmt.Sprintf(`
  - {key: short, rate_limit: {unit: second, requests_per_unit: %d}}
  - {key: long, rate_limit: {unit: minute, requests_per_unit: %d}}
  - {key: fixed, rate_limit: {unit: second, requests_per_unit: %[1]d, algorithm: fixed_window}}`, amount, 4*amount)
		return descriptors, map[string]exactLimit{
			"short": {amount, time.Second, slidingUse},
			"long":  {4 * amount, time.Minute, slidingUse},
			"fixed": {amount, time.Second, fixedUse},
		}
	})
}

// acrossClusters judges random traffic on clusters of many sizes, in calm and storm.
func acrossClusters(t *testing.T, limitsOf func(amount uint64) (descriptors string, limits map[string]exactLimit)) {
	for _, test := range []struct {
		nodes, runs int
		weather     weather
	}{
		{2, 150, calm}, {3, 150, calm}, {5, 100, calm}, {12, 15, calm}, {50, 3, calm},
		{2, 150, stormy}, {3, 150, stormy}, {5, 100, stormy}, {12, 15, stormy},
		{50, 2, weather{jitter: 100 * time.Microsecond, repeat: 0.05, reorder: true}},
	} {
		t.Run(fmt.Sprintf("%d nodes, %+v", test.nodes, test.weather), func(t *testing.T) {
			t.Parallel()
			lateRuns := 0
			for seed := range uint64(test.runs) {
				amount := []uint64{1, 5, 30, 100, 1000}[seed%5]
				descriptors, limits := limitsOf(amount)
				w := newWorld(t, seed, test.nodes, "descriptors:"+descriptors)
				w.weather = test.weather
				if sent := w.randomTraffic(slices.Sorted(maps.Keys(limits)), amount); len(w.decided) != sent {
					t.Fatalf("seed %d: %d of %d calls were settled", seed, len(w.decided), sent)
				}
				overshoots, falseRefusals := w.judge(limits)
				if w.late() > 0 {
					lateRuns++
				} else if overshoots+falseRefusals > 0 {
					t.Errorf("seed %d: %d overshoots and %d false refusals", seed, overshoots, falseRefusals)
				}
			}
			// Only a run of lost messages makes a call late.
			if allowed := int(float64(test.runs) * 20 * test.weather.loss); lateRuns > allowed {
				t.Errorf("%d of %d runs had a late decision, want at most %d", lateRuns, test.runs, allowed)
			}
		})
	}
}

func limitOf(amount int, unit string) string {
	return fmt.Sprintf("descriptors: [{key: k, rate_limit: {unit: %s, requests_per_unit: %d}}]", unit, amount)
}

func TestABurstAdmitsExactlyTheLimitWhereverItLands(t *testing.T) {
	for _, nodes := range []int{3, 5, 50} {
		for _, amount := range []int{1, 5, 100, 1000} {
			w := newWorld(t, 1, nodes, limitOf(amount, "minute"))
			for _, to := range [][]*node{w.nodes, w.nodes[:1]} {
				if got := w.flood(to, 10*amount, 0, fmt.Sprint("k=", len(to))); got != amount || w.late() > 0 {
					t.Errorf("%d nodes, calls on %d: admitted %d of %d, with %d late", nodes, len(to), got, amount, w.late())
				}
			}
		}
	}
}

func TestEvenPaceNearTheLimitIsNeverRefused(t *testing.T) {
	for _, amount := range []int{1, 5, 100, 2000} {
		w := newWorld(t, 1, 3, limitOf(amount, "minute"))
		calls := 3 * amount
		if got := w.flood(w.nodes, calls, 3*time.Minute*100/95, "k=a"); got != calls {
			t.Errorf("%d a minute: admitted %d of %d calls at 95%%", amount, got, calls)
		}
	}
}

func TestSteadyOverloadGetsNearlyTheWholeLimit(t *testing.T) {
	w := newWorld(t, 1, 5, limitOf(200, "second"))
	if got := w.flood(w.nodes, 20000, 10*time.Second, "k=a"); got > 2000 || got < 1960 {
		t.Errorf("admitted %d in 10 s at 200 a second, want 1960 to 2000", got)
	}
}

func TestCallsFarFromALimitNeedNoRoundsAndFewMessages(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(1_000_000, "minute"))
	w.messages = 0
	if got := w.flood(w.nodes, 30000, time.Second, "k=a"); got != 30000 || w.rounds() > 0 || w.messages > 300 {
		t.Errorf("admitted %d of 30000 with %d rounds and %d messages", got, w.rounds(), w.messages)
	}
}

func TestPeersHearOfSpendingWithinTheStatedTime(t *testing.T) {
	const span = 1500 * time.Millisecond
	for _, load := range []struct {
		calls int
		gap   time.Duration
	}{{1500, 50 * time.Millisecond}, {45_000, 100 * time.Millisecond}} {
		w := newWorld(t, 1, 2, limitOf(1_000_000, "minute"))
		from, to := w.nodes[0], w.nodes[1]
		began, before := w.now, to.table.Stats().Keys
		apart := span / time.Duration(load.calls)
		for i := range load.calls {
			from.send(time.Duration(i)*apart, request(1, fmt.Sprint("k=", i)))
		}
		var longest time.Duration
		for ; w.now.Sub(began) < span; w.run(time.Millisecond) {
			longest = max(longest, w.now.Sub(began)-time.Duration(to.table.Stats().Keys-before)*apart)
		}
		if (longest - load.gap).Abs() > 2*time.Millisecond {
			t.Errorf("with %d keys a peer lagged by %v, want %v", load.calls, longest, load.gap)
		}
	}
}

func TestRemainingFallsOneByOneFromNodeToNode(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(100, "minute"))
	for i := range uint64(20) {
		if got := w.nodes[i%3].do(request(1, "k=a")).Verdict.Tightest.Remaining; got != 99-i {
			t.Fatalf("call %d left %d, want %d", i+1, got, 99-i)
		}
	}
}

func TestRefundsOnSeveralNodesAtOnceAllCount(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(10, "minute"))
	spend(w.nodes, 10, "k=a")
	for _, n := range w.nodes {
		refund := request(2, "k=a")
		refund.Request.Descriptors[0].Refund = true
		n.send(0, refund)
	}
	w.run(5 * time.Millisecond)
	if got := spend(w.nodes, 10, "k=a"); got != 6 {
		t.Errorf("admitted %d after three refunds of 2, want 6", got)
	}
}

func TestRoundsTooLargeForOneMessageAreExact(t *testing.T) {
	w := newWorld(t, 1, 3, limitOf(2, "minute"))
	w.weather = weather{jitter: 100 * time.Microsecond, reorder: true}
	const keys = 3000
	for i := range 3 * keys {
		w.nodes[i%3].send(0, request(1, fmt.Sprint("k=", i/3)))
	}
	w.run(10 * time.Millisecond)
	overshoots, falseRefusals := w.judge(map[string]exactLimit{"k": {2, time.Minute, slidingUse}})
	if len(w.decided) != 3*keys || overshoots+falseRefusals > 0 || w.late() > 0 {
		t.Errorf("%d settled, %d overshoots, %d false refusals, %d late", len(w.decided), overshoots, falseRefusals, w.late())
	}
}
