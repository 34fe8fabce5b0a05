package sync_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"extauthz/internal/counter"
)

func ruleOf(keys string) string { return "descriptors: [{key: k, rate_limit: {" + keys + "}}]" }

// eachCluster runs a story on clusters of many sizes, in calm and storm, and holds
// it to its checks unless a decision was late.
func eachCluster(t *testing.T, descriptors string, story func(w *world) error) {
	for _, nodes := range []int{1, 2, 3, 5, 20} {
		for _, weather := range []weather{calm, {delay: 10 * time.Microsecond, jitter: 100 * time.Microsecond, repeat: 0.05, reorder: true}} {
			for seed := range uint64(20 / nodes) {
				w := newWorld(t, seed, nodes, descriptors)
				w.weather = weather
				if err := story(w); err != nil || w.late() > 0 {
					t.Fatalf("%d nodes, %+v, seed %d, %d late: %v", nodes, weather, seed, w.late(), err)
				}
			}
		}
	}
}

func (w *world) anyNode() *node { return w.nodes[w.rand.IntN(len(w.nodes))] }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

func TestAClusterIsOneQueue(t *testing.T) {
	const interval, longest = 20 * time.Millisecond, 15 * time.Millisecond
	eachCluster(t, ruleOf("unit: second, requests_per_unit: 50, algorithm: leaky_bucket, max_delay: 15ms"), func(w *world) error {
		for range 150 {
			w.anyNode().send(w.upTo(time.Second), request(1+w.rand.Uint64N(2), "k=a"))
		}
		w.run(1100 * time.Millisecond)
		var free time.Time
		for _, c := range w.decided {
			wait := max(free.Sub(c.settled), 0)
			if !c.admitted() && wait < longest-time.Millisecond || c.admitted() && (c.Verdict.Delay-wait).Abs() > time.Millisecond {
				return fmt.Errorf("refused is %v and the delay %v, where one queue has a wait of %v", !c.admitted(), c.Verdict.Delay, wait)
			}
			if c.admitted() {
				free = c.settled.Add(c.Verdict.Delay + time.Duration(c.Request.Hits)*interval)
			}
		}
		return nil
	})
}

// callers keeps so many going for a second. Each sends its next call to any node as
// soon as its release to any other is on its way, and some releases come twice.
func (w *world) callers(count int) (mostInFlight, admitted, refused int) {
	end, inFlight := w.now.Add(time.Second), 0
	var next func()
	next = func() {
		c := request(1, "k=a")
		c.then = func() {
			if !c.admitted() {
				refused++
				w.after(w.upTo(20*time.Millisecond), next)
				return
			}
			admitted, inFlight = admitted+1, inFlight+1
			mostInFlight = max(mostInFlight, inFlight)
			w.after(w.upTo(30*time.Millisecond), func() {
				inFlight--
				for _, delay := range []time.Duration{2 * time.Millisecond, 50 * time.Millisecond}[:1+w.rand.IntN(2)] {
					w.anyNode().send(w.upTo(delay), request(1, "extauthz.release="+string(c.Verdict.Lease)))
				}
				next()
			})
		}
		if w.now.Before(end) {
			w.anyNode().send(0, c)
		}
	}
	for range count {
		next()
	}
	w.run(1100 * time.Millisecond)
	return mostInFlight, admitted, refused
}

func TestEnoughSlotsRefuseNobody(t *testing.T) {
	eachCluster(t, ruleOf("concurrent: 4"), func(w *world) error {
		if _, admitted, refused := w.callers(4); refused > 0 || admitted < 150 {
			return fmt.Errorf("%d calls were admitted and %d refused", admitted, refused)
		}
		return nil
	})
}

func TestACrowdNeverHasMoreThanTheSlots(t *testing.T) {
	eachCluster(t, ruleOf("concurrent: 4"), func(w *world) error {
		if most, admitted, _ := w.callers(20); most != 4 || admitted < 150 {
			return fmt.Errorf("%d in flight at most, and %d admitted", most, admitted)
		}
		return nil
	})
}

func TestHammeringAnyNodeStaysRefusedUnderCountDenied(t *testing.T) {
	w := newWorld(t, 1, 3, ruleOf("unit: second, requests_per_unit: 10, count_denied: true"))
	if got := w.flood(w.nodes, 100, 5*time.Second, "k=a"); got != 10 {
		t.Errorf("admitted %d at twice the limit, want only the first 10", got)
	}
	w.run(time.Second)
	if got := w.flood(w.nodes, 27, 3*time.Second, "k=a"); got != 27 {
		t.Errorf("admitted %d of 27 after slowing down", got)
	}
}

func TestQueuedCallsLeaveInTurnAndMoveUpBehindOneWhoGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := runNodes(t, 3, ruleOf("unit: second, requests_per_unit: 10, algorithm: leaky_bucket"))
		began, left := time.Now(), make(chan time.Duration, 10)
		leaving, leave := context.WithCancel(t.Context())
		join := func(ctx context.Context, node int) {
			go func() {
				if nodes[node].Decide(ctx, time.Now(), &request(1, "k=a").Call); ctx.Err() == nil {
					left <- time.Since(began).Round(10 * time.Millisecond)
				}
			}()
			time.Sleep(100 * time.Microsecond)
		}
		join(t.Context(), 0)
		join(leaving, 1)
		join(t.Context(), 1)
		join(t.Context(), 2)
		leave()
		synctest.Wait()
		join(t.Context(), 1)
		join(t.Context(), 0)
		var got []time.Duration
		for range 5 {
			got = append(got, <-left/time.Millisecond)
		}
		if want := []time.Duration{0, 100, 200, 300, 400}; !slices.Equal(got, want) {
			t.Errorf("calls left after %d ms, want %d", got, want)
		}
	})
}

func TestAResetOnOneNodeFreesAClientOnAll(t *testing.T) {
	for _, keys := range []string{"concurrent: 6", "unit: hour, requests_per_unit: 6", "unit: month, requests_per_unit: 6", "unit: hour, requests_per_unit: 6, algorithm: token_bucket"} {
		w := newWorld(t, 1, 3, ruleOf(keys))
		spend(w.nodes, 10, "k=a")
		spend(w.nodes, 10, "k=b")
		w.run(2 * time.Second)
		for key := range w.nodes[1].do(request(1, "k=a")).Counts(0) {
			w.nodes[0].Reset(w.now, []counter.Key{key})
		}
		w.run(time.Millisecond)
		if a, b := spend(w.nodes, 10, "k=a"), spend(w.nodes, 10, "k=b"); a != 6 || b != 0 {
			t.Errorf("%s: admitted %d of the client that was reset and %d of another, want 6 and 0", keys, a, b)
		}
	}
}
