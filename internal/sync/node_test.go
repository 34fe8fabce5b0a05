package sync_test

import (
	"context"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/sync"
)

// hub is a bus of channels, with a goroutine for each subscription.
type hub struct {
	ctx  context.Context
	down atomic.Bool
	// mute loses the messages that are for one node, as answers are.
	mute    atomic.Bool
	inboxes map[string][]chan []byte
}

func (h *hub) Reachable() bool { return !h.down.Load() }

func (h *hub) Publish(subject string, data []byte, _ bool) {
	for _, inbox := range h.inboxes[subject] {
		if h.Reachable() && (!h.mute.Load() || len(h.inboxes[subject]) > 1) {
			inbox <- data
		}
	}
}

func (h *hub) Subscribe(subject string, fn func([]byte)) {
	inbox := make(chan []byte, 1<<14)
	h.inboxes[subject] = append(h.inboxes[subject], inbox)
	go func() {
		for {
			select {
			case data := <-inbox:
				fn(data)
			case <-h.ctx.Done():
				return
			}
		}
	}()
}

func runNodes(t *testing.T, count int, descriptors string) (*hub, []*sync.Node) {
	h := &hub{ctx: t.Context(), inboxes: map[string][]chan []byte{}}
	var nodes []*sync.Node
	for id := range meter.NodeID(count) {
		table := counter.New(counter.Options{Self: id + 1, MaxBytes: 1 << 20, Announce: true})
		nodes = append(nodes, sync.NewNode(limiter.New(table, parseRules(t, descriptors), limiter.Options{}), h))
	}
	for _, n := range nodes {
		go n.Run(t.Context())
	}
	time.Sleep(3 * time.Second)
	return h, nodes
}

func TestConcurrentCallsOnRunningNodesAreExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := runNodes(t, 3, limitOf(100, "minute"))
		var admitted atomic.Int32
		var callers stdsync.WaitGroup
		for i := range 1000 {
			callers.Go(func() {
				c := request(1, "k=a")
				if nodes[i%3].Decide(t.Context(), time.Now(), &c.Call); !c.Verdict.Refused {
					admitted.Add(1)
				}
			})
		}
		if callers.Wait(); admitted.Load() != 100 {
			t.Errorf("admitted %d of 100", admitted.Load())
		}
	})
}

func TestNoCallWaitsPastHalfItsDeadlineOrForSilentPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, nodes := runNodes(t, 3, limitOf(1, "minute"))
		h.down.Store(true)
		wait := func(descriptor string, timeout time.Duration) time.Duration {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			began, c := time.Now(), request(1, descriptor)
			if nodes[0].Decide(ctx, began, &c.Call); c.Verdict.Refused {
				t.Errorf("%s was refused, want the share rounded up to one call", descriptor)
			}
			return time.Since(began)
		}
		for timeout, most := range map[time.Duration]time.Duration{
			time.Hour: 10 * time.Millisecond, 8 * time.Millisecond: 4 * time.Millisecond, time.Millisecond: 0,
		} {
			if got := wait("k="+timeout.String(), timeout); got > most {
				t.Errorf("a call with %v to go waited %v, want at most %v", timeout, got, most)
			}
		}
		time.Sleep(2 * time.Second)
		if got := wait("k=later", time.Hour); got > 0 {
			t.Errorf("a call waited %v for silent peers", got)
		}
	})
}

func TestSettledLastsAsLongAsARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, nodes := runNodes(t, 3, limitOf(1, "minute"))
		if nodes[0].Settled() != nil {
			t.Fatal("an idle node has a round to wait for")
		}
		h.down.Store(true)
		go nodes[0].Decide(t.Context(), time.Now(), &request(1, "k=a").Call)
		synctest.Wait()
		began := time.Now()
		if <-nodes[0].Settled(); time.Since(began) != 10*time.Millisecond {
			t.Errorf("an unanswered round ended after %v, want 10ms", time.Since(began))
		}
	})
}

func TestSettledCoversAPeersRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, nodes := runNodes(t, 2, limitOf(1, "minute"))
		nodes[0].Decide(t.Context(), time.Now(), &request(1, "k=a").Call)
		if synctest.Wait(); nodes[1].Settled() != nil {
			t.Fatal("a round that has its outcome is still waited for")
		}
		h.mute.Store(true)
		go nodes[0].Decide(t.Context(), time.Now(), &request(1, "k=b").Call)
		synctest.Wait()
		h.down.Store(true)
		began := time.Now()
		if <-nodes[1].Settled(); time.Since(began) != 10*time.Millisecond {
			t.Errorf("a round without an outcome ended after %v, want 10ms", time.Since(began))
		}
	})
}
