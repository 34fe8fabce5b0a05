package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// trial is one run of a scenario, on keys of its own.
type trial struct {
	scenario
	testbed
	number int

	mu   sync.Mutex
	held int // slots
	outcome
}

// outcome is what a trial saw.
type outcome struct {
	admitted  []interval
	refused   int
	failed    int
	err       error // the first failure
	latencies []time.Duration
	late      int
	mostHeld  int // slots at one time
}

// interval runs from a call to its reply. The decision fell somewhere inside.
type interval struct{ sent, received time.Time }

// traffic sends a trial's calls and waits for the replies.
type traffic func(context.Context, *trial)

// spread picks the connections that take calls in turn.
type spread func([]*load.Conn) []*load.Conn

func evenly(conns []*load.Conn) []*load.Conn    { return conns }
func firstOnly(conns []*load.Conn) []*load.Conn { return conns[:1] }

func nineInTen(conns []*load.Conn) []*load.Conn {
	var turns []*load.Conn
	for _, other := range conns[1:] {
		turns = append(append(turns, slices.Repeat(conns[:1], 9)...), other)
	}
	return turns
}

const (
	tenfold = 10
	stagger = time.Millisecond
)

func oneCall(ctx context.Context, t *trial) { t.atOnce(ctx, t.conns, 1, 1) }

func burst(to spread) traffic {
	return func(ctx context.Context, t *trial) {
		t.atOnce(ctx, to(t.conns), tenfold*t.limit.amount, max(t.limit.members, 1))
	}
}

func burstOnKeys(keys int) traffic {
	return func(ctx context.Context, t *trial) { t.atOnce(ctx, t.conns, tenfold*t.limit.amount*keys, keys) }
}

// staggeredBurst starts each node's part a moment after the last one's, while
// that is still unannounced.
func staggeredBurst(ctx context.Context, t *trial) {
	var parts sync.WaitGroup
	for i := range t.conns {
		calls := (tenfold*t.limit.amount + i) / len(t.conns)
		parts.Go(func() {
			time.Sleep(time.Duration(i) * stagger)
			t.atOnce(ctx, t.conns[i:i+1], calls, 1)
		})
	}
	parts.Wait()
}

// paced sends evenly at a multiple of the limit's rate.
func paced(multiple float64, d time.Duration, to spread) traffic {
	return func(ctx context.Context, t *trial) {
		job := t.job(to(t.conns), 1)
		job.Duration = d
		t.add(load.Paced(ctx, job, multiple*t.limit.perSecond()))
	}
}

func pause(d time.Duration) traffic {
	return func(ctx context.Context, t *trial) { t.add(load.Result{Err: rig.Sleep(ctx, d)}) }
}

func untilMidWindow(ctx context.Context, t *trial) {
	w := t.limit.window
	pause(time.Until(time.Now().Round(w).Add(w/2)))(ctx, t)
}

func inTurn(parts ...traffic) traffic {
	return func(ctx context.Context, t *trial) {
		for _, part := range parts {
			part(ctx, t)
		}
	}
}

// atOnce sends every call without waiting for any reply, unless -in-flight says to.
func (t *trial) atOnce(ctx context.Context, conns []*load.Conn, calls, keys int) {
	job := t.job(conns, keys)
	job.Calls, job.Duration = calls, time.Minute
	t.add(load.Closed(ctx, job, min(calls, cmp.Or(t.inFlight*len(conns), calls))))
}

func (t *trial) job(conns []*load.Conn, keys int) load.Job {
	messages := make([][]byte, keys)
	for k := range messages {
		messages[k] = t.message(k)
	}
	return load.Job{
		Conns: conns,
		// A key visits every node before the next key's turn.
		Message: func(i int) []byte { return messages[i/len(conns)%keys] },
		Each: func(_ int, r load.Reply) {
			if r.Err == nil && !r.Over() {
				t.mu.Lock()
				defer t.mu.Unlock()
				t.admitted = append(t.admitted, interval{r.Sent, r.Received})
			}
		},
	}
}

func (t *trial) message(key int) []byte {
	return load.Request(domain, []load.Descriptor{{{Key: t.name, Value: value(t.number, key)}}}, 1)
}

func (t *trial) add(r load.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused += r.Refused
	t.failed += r.Failed
	t.err = cmp.Or(t.err, r.Err)
	t.latencies = append(t.latencies, r.Latencies...)
}
