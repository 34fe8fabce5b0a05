package sync

import (
	"context"
	"sync"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
)

const sweepBreath = 100 * time.Microsecond

// Bus is a Transport that also delivers.
type Bus interface {
	Transport
	// Subscribe has fn called with each message, in order.
	Subscribe(subject string, fn func(data []byte))
}

// Node runs a Protocol on the real clock.
type Node struct {
	*Protocol
	clock clock
}

// clock implements Alarms.
type clock struct {
	tick     *time.Timer
	announce chan struct{}
}

func (c *clock) Tick(d time.Duration) { c.tick.Reset(d) }

func (c *clock) Announce() {
	select {
	case c.announce <- struct{}{}:
	default:
	}
}

// NewNode returns a node that gossips over bus, or runs alone if bus is nil.
func NewNode(l *limiter.Limiter, bus Bus) *Node {
	n := &Node{}
	// Waiting calls are settled whether or not Run is running.
	n.clock = clock{tick: time.AfterFunc(time.Hour, func() { n.Tick(time.Now()) }), announce: make(chan struct{}, 1)}
	n.clock.tick.Stop()
	n.Protocol = NewProtocol(time.Now(), l, bus, &n.clock)
	if bus != nil {
		for _, subject := range n.Subjects() {
			bus.Subscribe(subject, func(data []byte) { n.Receive(time.Now(), data) })
		}
	}
	return n
}

// Decide fills in call.Verdict. It waits for peers no more than 10 ms, or half
// the time to ctx's deadline, and then for the call's turn in any queue.
func (n *Node) Decide(ctx context.Context, now time.Time, call *limiter.Call) {
	deadline, timed := ctx.Deadline()
	if call.Request.Deadline = 0; timed {
		call.Request.Deadline = n.At(now).Add(deadline.Sub(now))
	}
	if !n.Begin(now, call) {
		done := make(chan error, 1)
		n.Wait(now, deadline, call, func(failure error) { done <- failure })
		if failure := <-done; failure != nil {
			panic(failure) // for the door, which refuses the call and logs it
		}
	}
	place := call.Place()
	if place != nil {
		n.awaitTurn(ctx, place)
	}
	if (place != nil || len(call.Verdict.Lease) > 0) && ctx.Err() != nil {
		n.Abandon(time.Now(), call)
	}
}

func (n *Node) awaitTurn(ctx context.Context, place *limiter.Place) {
	// The clock is read once, so that a step of it cannot prolong the wait.
	began := time.Now()
	at := n.At(began)
	left := func() time.Duration { return min(place.Turn().Sub(at), place.Longest) - time.Since(began) }
	timer := time.NewTimer(left())
	defer timer.Stop()
	for {
		select {
		case <-place.Moved:
			timer.Reset(left())
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Run gossips and frees expired counts until ctx ends, and then says goodbye.
// Calls must have stopped by then.
func (n *Node) Run(ctx context.Context) {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	sweeper.Go(func() { n.sweep(ctx) })
	if n.transport == nil {
		return
	}
	n.Tick(time.Now())
	for due := time.NewTimer(0); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-due.C:
		case <-n.clock.announce:
		}
		due.Reset(n.Announce(time.Now()))
	}
	n.Leave(time.Now())
}

func (n *Node) sweep(ctx context.Context) {
	for ticks := time.Tick(counter.SweepEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			// Go looks at its sockets only when it has nothing to run.
			for n.table.Sweep(n.At(time.Now())) && ctx.Err() == nil {
				time.Sleep(sweepBreath)
			}
		}
	}
}
