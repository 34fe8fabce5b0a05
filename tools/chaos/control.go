package chaos

import (
	"context"
	"sync"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

const (
	controlGap = 2 * time.Millisecond
	// nearby is how far from a miss a delay still counts. Whatever crowds the cores
	// takes them in turn, so it seldom holds up two processes at the same instant.
	nearby = 250 * time.Millisecond
)

// A control is a node alone, which no fault touches and which is called all the
// time. Whatever delays its answers is the machine's doing.
type control struct {
	mu       sync.Mutex
	delays   []span
	answered time.Time // when the latest call to be answered was due
}

type span struct{ from, to time.Time }

func startControl(ctx context.Context, t *Trial) (*control, error) {
	rules, err := t.Rules("- {key: control, rate_limit: {unit: second, requests_per_unit: 1}}")
	if err != nil {
		return nil, err
	}
	node, err := t.Node(rig.NodeConfig{Rules: rules})
	if err != nil {
		return nil, err
	}
	if err := node.AwaitReady(ctx); err != nil {
		return nil, err
	}
	conns, err := t.Dial(node)
	if err != nil {
		return nil, err
	}
	c := new(control)
	var calling sync.WaitGroup
	calling.Go(func() {
		began := time.Now()
		load.Paced(ctx, load.Job{Conns: conns, Message: Always(Hit("control", "v")), Duration: untilStopped, Each: func(i int, r load.Reply) {
			c.record(span{began.Add(time.Duration(i) * controlGap), r.Received})
		}}, float64(time.Second/controlGap))
	})
	t.atEnd(calling.Wait)
	return c, nil
}

func (c *control) record(call span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = call.from
	if call.to.Sub(call.from) > controlGap {
		c.delays = append(c.delays, call)
	}
}

// heldUp returns the longest delay of a call that was under way between from and to, or nearby.
func (c *control) heldUp(from, to time.Time) time.Duration {
	from, to = from.Add(-nearby), to.Add(nearby)
	c.mu.Lock()
	defer c.mu.Unlock()
	// The calls that a stall held up may still be on their way.
	for giveUp := to.Add(time.Second); c.answered.Before(to) && time.Now().Before(giveUp); {
		c.mu.Unlock()
		time.Sleep(controlGap)
		c.mu.Lock()
	}
	var longest time.Duration
	for _, d := range c.delays {
		if d.from.Before(to) && d.to.After(from) {
			longest = max(longest, d.to.Sub(d.from))
		}
	}
	return longest
}

// awaitCalm waits a few seconds at most for a spell without stalls.
func (c *control) awaitCalm(ctx context.Context) {
	for giveUp := time.Now().Add(3 * time.Second); ctx.Err() == nil && time.Now().Before(giveUp); {
		if now := time.Now(); c.heldUp(now, now) < Stall {
			return
		}
	}
}
