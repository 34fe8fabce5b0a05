package chaos

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	// Deadline is Envoy's default for a rate-limit call.
	Deadline = 20 * time.Millisecond
	// Domain is that of [Trial.Rules] and [Hit].
	Domain = "chaos"
	// Stall is the least delay of the control that can account for a call past
	// its deadline: half of the 10 ms that a node leaves to spare.
	Stall = 5 * time.Millisecond

	untilStopped = time.Hour // a case's own bound comes first
)

// Rules writes a rule file for [Domain], given the YAML list of its descriptors.
func (t *Trial) Rules(descriptors string) (string, error) {
	return t.WriteFile("rules.yaml", "domain: "+Domain+"\ndescriptors:\n"+descriptors+"\n")
}

// Hit encodes a call that costs 1.
func Hit(key, value string) []byte {
	return load.Request(Domain, []load.Descriptor{{{Key: key, Value: value}}}, 1)
}

// Always makes every call of a load the same.
func Always(message []byte) func(int) []byte { return func(int) []byte { return message } }

// Dial connects to each node until the try ends.
func (t *Trial) Dial(nodes ...*rig.Node) ([]*load.Conn, error) {
	var conns []*load.Conn
	for _, n := range nodes {
		conn, err := load.Dial(n.GRPC.String())
		if err != nil {
			return nil, err
		}
		t.atEnd(func() { _ = conn.Close() })
		conns = append(conns, conn)
	}
	return conns, nil
}

// Calls are the replies to a load.
type Calls []load.Reply

// Load starts perSecond calls a second, dealt in turn to the connections, each
// with [Deadline]. Calling stop waits for those in flight and returns them all.
func (t *Trial) Load(ctx context.Context, conns []*load.Conn, perSecond float64, message func(i int) []byte) (stop func() Calls) {
	ctx, cancel := context.WithCancel(ctx)
	var calls Calls
	var sending sync.WaitGroup
	sending.Go(func() { calls = Send(ctx, conns, 0, perSecond, message) })
	stop = func() Calls {
		cancel()
		sending.Wait()
		return calls
	}
	t.atEnd(func() { stop() })
	return stop
}

// Send makes count calls as [Trial.Load] does, or with zero goes on until ctx ends.
func Send(ctx context.Context, conns []*load.Conn, count int, perSecond float64, message func(i int) []byte) Calls {
	var calls Calls
	result := load.Paced(ctx, load.Job{
		Conns: conns, Message: message, Calls: count, Duration: untilStopped, Timeout: Deadline,
		Each: func(_ int, r load.Reply) { calls = append(calls, r) },
	}, perSecond)
	if len(calls) == 0 || len(calls) < count { // so that no load passes for want of calls
		now := time.Now()
		calls = append(calls, load.Reply{Err: cmp.Or(result.Err, context.Canceled), Sent: now, Received: now})
	}
	return calls
}

func took(r load.Reply) time.Duration { return r.Received.Sub(r.Sent) }

// Admitted counts the calls answered OK, late ones included, since they were charged.
func (calls Calls) Admitted() int { return len(calls.where(admitted)) }

func admitted(r load.Reply) bool { return r.Err == nil && !r.Over() }

// Failed returns the calls that Envoy would have let through without a verdict.
func (calls Calls) Failed() Calls {
	return calls.where(func(r load.Reply) bool { return r.Err != nil || took(r) > Deadline })
}

func (calls Calls) where(keep func(load.Reply) bool) Calls {
	return slices.DeleteFunc(slices.Clone(calls), func(r load.Reply) bool { return !keep(r) })
}

// Quantile returns the time that the share q of the calls kept to.
func (calls Calls) Quantile(q float64) time.Duration {
	var result load.Result
	for _, r := range calls {
		result.Latencies = append(result.Latencies, took(r))
	}
	slices.Sort(result.Latencies)
	return result.Quantile(q)
}

// NoneFailed notes how many calls failed, which must be none. A stall accounts
// for a call only if it held up the control at about the same moment.
func (t *Trial) NoneFailed(calls Calls) {
	failed := calls.Failed()
	t.Notef("%d of %d calls failed, slowest %s", len(failed), len(calls), Millis(calls.Quantile(1)))
	if len(failed) == 0 {
		return
	}
	shown := failed[0]
	for _, r := range failed {
		if took(r) <= Deadline {
			t.Missf("%d calls failed, one with: %v", len(failed), r.Err)
			return
		}
		if t.control.heldUp(r.Sent, r.Received) < Stall {
			shown = r
			break
		}
	}
	t.MissUnlessStalledf(shown.Sent, shown.Received, Stall, "%d calls failed, one after %s", len(failed), Millis(took(shown)))
}
