// Package overload offers real processes more calls than they may admit, and
// judges how adaptive limits cope. It runs in real time, on loopback.
package overload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"extauthz/tools/rig"
)

// Span is a stretch of a run, timed from the run's start. It excludes To.
type Span struct{ From, To time.Duration }

func (s Span) String() string { return fmt.Sprintf("%v to %v", s.From, s.To) }

// after returns what is left of s after d.
func (s Span) after(d time.Duration) Span { return Span{s.From + d, s.To} }

// Class is a kind of client, and the key that the rules know it by.
type Class string

// The classes. Only vital clients have a high priority.
const (
	Heavy Class = "heavy"
	Light Class = "light"
	Vital Class = "vital"
)

// Call is a request and what came of it.
type Call struct {
	Class  Class
	Client int // within its class
	// Sent is when the call was due, so that a stall cannot hide in the generator.
	Sent, Done time.Duration
	Status     int // as in HTTP, or 0 with an Err
	Limit      int // X-RateLimit-Limit, or 0
	Err        error
}

func (c Call) name() string { return fmt.Sprintf("%s-%d", c.Class, c.Client) }

// refused covers our 429 and the 503 of Envoy's own filter.
func (c Call) refused() bool {
	return c.Status == http.StatusTooManyRequests || c.Status == http.StatusServiceUnavailable
}

func (c Call) admitted() bool { return c.Err == nil && !c.refused() }

// crowd is some clients that each call at random, whatever the replies do.
type crowd struct {
	class     Class
	clients   int
	perSecond float64 // each
	during    Span
}

// schedule draws the crowds' Poisson arrivals, the same ones every time.
func schedule(crowds ...crowd) (calls []Call) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range crowds {
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() / c.perSecond * float64(time.Second)) }
		for client := range c.clients {
			for at := c.during.From + gap(); at < c.during.To; at += gap() {
				calls = append(calls, Call{Class: c.class, Client: client, Sent: at})
			}
		}
	}
	slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.Sent, b.Sent) })
	return calls
}

// offer makes each call when it is due, and waits for all to end. send fills in
// the outcome. The result is the most that the generator ran late.
func offer(ctx context.Context, began time.Time, calls []Call, send func(i int, c *Call)) (lag time.Duration, err error) {
	var inFlight sync.WaitGroup
	defer inFlight.Wait()
	for i := range calls {
		c := &calls[i]
		if wait := c.Sent - time.Since(began); wait > 0 {
			if err := rig.Sleep(ctx, wait); err != nil {
				return lag, err
			}
		}
		lag = max(lag, time.Since(began)-c.Sent)
		inFlight.Go(func() {
			send(i, c)
			c.Done = time.Since(began)
		})
	}
	return lag, nil
}

// Noise is the evidence that the machine itself held a run up.
type Noise struct {
	Lag      time.Duration // the most that a timer of the generator or the backend ran late
	Timeouts int           // Envoy's calls to the nodes that got no answer in time
}

// Stalled reports whether there was enough noise to explain a miss. On idle cores,
// timers run about half as late as this at worst.
func (n Noise) Stalled() bool { return n.Lag >= 25*time.Millisecond || n.Timeouts > 0 }

func (n Noise) String() string {
	text := fmt.Sprintf("timers ran up to %v late", n.Lag.Round(time.Millisecond))
	if n.Timeouts > 0 {
		text += fmt.Sprintf(", and %d of Envoy's calls timed out", n.Timeouts)
	}
	return text
}
