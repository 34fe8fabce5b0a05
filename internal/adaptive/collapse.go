package adaptive

import "math"

// collapse guards an upstream that finishes fewer calls the more it has in hand.
// A queue does such an upstream harm, and it tips over faster than the log can
// tell, so the only safe course is to stay below the rate at which it last did.
type collapse struct {
	// Logged is the share of admitted calls that show in the log in good times.
	Logged  float64 `json:",omitempty"`
	Swamped bool    `json:",omitempty"`
	// Best is the highest throughput without a queue since the last collapse.
	Best    float64 `json:",omitempty"`
	Ceiling float64 `json:",omitempty"`
	// Safe is the most that the upstream has been seen to finish.
	Safe float64 `json:",omitempty"`
	// Patience is how long to wait before trying the edge again, longer each time.
	Patience float64 `json:",omitempty"`
	Waited   float64 `json:",omitempty"`
	// Draining is set from a collapse until the queue has gone.
	Draining bool `json:",omitempty"`
	// Queued is how long there has been a queue since, with no new collapse.
	Queued float64 `json:",omitempty"`
}

// recount corrects q when far fewer calls finish than its line says. An upstream
// that works on everything at once finishes only its quickest calls when swamped,
// and is not well again until new calls are quick.
func (c *collapse) recount(m *moment, q *queue, want float64) {
	if c.Swamped {
		c.Patience, c.Queued, c.Safe = max(c.Patience, 4*m.horizon), 0, max(c.Safe, q.finishing*q.answered)
	}
	if c.Logged == 0 {
		c.Logged = 1
	}
	if q.latest <= want && q.wait <= want && !c.Swamped {
		c.Logged += (min(q.finishing/q.throughput, 1) - c.Logged) * tick / (spans * m.horizon)
	}
	finishing := q.finishing / c.Logged
	// A log that has just ended also shows few calls, but no fresh slow ones.
	tipped := finishing < q.throughput/4 && q.latest > 1.5*want && m.sampled == m.end
	if c.Swamped = tipped || c.Swamped && q.latest > want; c.Swamped {
		q.throughput, q.wait = max(finishing, m.leastRate()), max(q.wait, want+m.horizon)
	}
}

// watch moves the ceiling, and returns the wait to aim for in place of want.
func (c *collapse) watch(m *moment, q queue, busy bool, base, want float64) float64 {
	switch {
	case busy && q.wait > want && q.throughput < 0.75*c.Best:
		// Once may be chance, and a relapse on the way back says nothing of where the edge is.
		if c.Patience > 0 && c.Waited > 2*m.horizon {
			c.Safe = max(c.Best, 0.96*c.Safe)
			c.Ceiling = 0.93 * c.Safe
			c.Patience = min(10*c.Patience, 400*m.horizon)
		}
		c.Patience = max(c.Patience, 4*m.horizon)
		c.Best, c.Draining, c.Queued, c.Waited = 0, true, 0, 0
	case c.Draining:
		c.Draining = q.latest > 1.3*base && q.wait > 1.3*base
	case busy:
		// It was only that capacity had fallen.
		if c.Queued += tick; c.Queued > spans*m.horizon {
			c.Ceiling, c.Patience, c.Safe = 0, 0, 0
		}
	case m.pacing && q.wait < want:
		c.Best, c.Queued = max(c.Best, min(q.throughput, q.finishing/c.Logged)), 0
		c.Safe = max(c.Safe, c.Best)
		if c.Waited += tick; q.throughput > 0.9*c.Ceiling && c.Waited > c.Patience {
			c.Ceiling *= math.Pow(1.025, tick/m.horizon)
		}
	}
	if c.Draining {
		return base
	}
	return want
}
