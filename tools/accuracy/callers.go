package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"extauthz/tools/load"
)

// callTime is how long an admitted caller keeps its slot.
const callTime = 2 * time.Millisecond

// callers runs a multiple of the limit's slots in callers, each of which makes
// its calls one after another, on one node after another.
func callers(multiple, calls int) traffic {
	return func(ctx context.Context, t *trial) {
		var running sync.WaitGroup
		for caller := range multiple * t.limit.amount {
			running.Go(func() {
				for i := 0; i < calls && ctx.Err() == nil; i++ {
					t.useSlot(&running, caller+i, i)
				}
			})
		}
		running.Wait()
	}
}

// useSlot makes a call and releases its lease some nodes further on. Like Envoy,
// it does not wait for the answer to a release.
func (t *trial) useSlot(releases *sync.WaitGroup, node, further int) {
	reply := t.conns[node%len(t.conns)].Call(t.message(0), load.DefaultTimeout)
	if reply.Over() {
		t.add(load.Result{Refused: 1})
		return
	}
	lease, err := reply.Lease()
	if lease == "" {
		t.fail(errors.Join(errors.New("a call got no lease"), reply.Err, err))
		return
	}
	t.hold(+1)
	time.Sleep(callTime)
	t.hold(-1)
	releases.Add(1)
	t.conns[(node+further)%len(t.conns)].Send(load.Method, load.Release(domain, lease), load.DefaultTimeout, func(r load.Reply) {
		defer releases.Done()
		if r.Err != nil {
			t.fail(r.Err)
		}
	})
}

func (t *trial) hold(slots int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held += slots
	t.mostHeld = max(t.mostHeld, t.held)
}

func (t *trial) fail(err error) { t.add(load.Result{Failed: 1, Err: err}) }
