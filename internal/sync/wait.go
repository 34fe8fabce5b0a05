package sync

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
)

const (
	// maxWait keeps a call's wait under 10 ms, with a timer that runs 1 ms late.
	maxWait = 9 * time.Millisecond
	// holdPause is how long a call that fits its share waits for a peer's round
	// to end before it opens its own. Without it, rounds breed rounds.
	holdPause = time.Millisecond
)

// waiter is a call that the node could not settle alone.
type waiter struct {
	call     *limiter.Call
	done     func(failure error)
	deadline time.Time
	// askAt is when the call should have a round opened for it.
	askAt time.Time
}

// Begin settles a call if the node can do so alone. If not, call Wait.
func (p *Protocol) Begin(now time.Time, call *limiter.Call) (settled bool) {
	at := p.At(now)
	p.limiter.Prepare(at, call)
	if p.limiter.Release(at, call) {
		p.freed(now)
	}
	return p.try(now, call, p.basis(now)).Done()
}

// Abandon takes back what an admitted call holds, when its caller has left.
func (p *Protocol) Abandon(now time.Time, call *limiter.Call) {
	if p.limiter.Abandon(p.At(now), call) {
		p.freed(now)
	}
}

// freed tells those who may be waiting for a slot, here and on other nodes.
func (p *Protocol) freed(now time.Time) {
	if p.transport != nil {
		p.changed(true)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retry(now, p.basis(now))
	p.advance(now)
}

// Wait settles a call that Begin could not, and then runs done, which must not
// block or call back, and is given any panic that the call caused. The deadline is the caller's, or zero.
func (p *Protocol) Wait(now, deadline time.Time, call *limiter.Call, done func(failure error)) {
	wait := maxWait
	if !deadline.IsZero() {
		wait = min(wait, deadline.Sub(now)/2-time.Millisecond)
	}
	w := waiter{call: call, done: done, deadline: now.Add(wait), askAt: now.Add(holdPause)}
	p.totals.waits.Add(1)

	p.mu.Lock()
	defer p.mu.Unlock()
	// The news that would settle it may have come since Begin.
	if !p.attempt(now, &w, p.basis(now)) {
		p.waiters = append(p.waiters, w)
		if wait <= 0 {
			p.expire(now)
		}
		p.wake(now, w.deadline)
		if p.round == nil {
			p.advance(now)
		}
	}
}

func (p *Protocol) try(now time.Time, call *limiter.Call, basis limiter.Basis) limiter.Progress {
	progress := p.limiter.Try(p.At(now), call, basis)
	if p.transport != nil && (progress == limiter.Charged || progress == limiter.Urgent) {
		// A round's outcome is on its way already.
		p.changed(progress == limiter.Urgent && basis.Covered == nil)
	}
	return progress
}

// attempt reports whether it settled a waiting call.
func (p *Protocol) attempt(now time.Time, w *waiter, basis limiter.Basis) (settled bool) {
	// This may be the bus's goroutine or a timer's, where a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			settled = true
			w.done(fmt.Errorf("%v\n%s", cause, debug.Stack()))
		}
	}()
	progress := p.try(now, w.call, basis)
	switch {
	case progress.Done():
		w.done(nil)
	case progress == limiter.Full:
		// Asking would only hold up the peer that has a slot to give.
		w.askAt = w.deadline.Add(roundLimit)
	case progress == limiter.Held && w.askAt.After(now.Add(holdPause)):
		w.askAt = now.Add(holdPause)
	case progress == limiter.Unsure && now.Before(w.askAt):
		w.askAt = now
	}
	return progress.Done()
}

// retry settles the waiting calls that it can, in the order that they came.
func (p *Protocol) retry(now time.Time, basis limiter.Basis) {
	kept := p.waiters[:0]
	for i := range p.waiters {
		if w := &p.waiters[i]; !p.attempt(now, w, basis) {
			kept = append(kept, *w)
		}
	}
	clear(p.waiters[len(kept):])
	p.waiters = kept
}

// expire settles the calls that can wait no longer.
func (p *Protocol) expire(now time.Time) {
	basis := p.basis(now)
	basis.Due = true
	late := basis
	late.Late = true
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		if now.Before(w.deadline) {
			p.wake(now, w.deadline)
			return false
		}
		if !p.attempt(now, &w, basis) {
			p.totals.late.Add(1)
			p.attempt(now, &w, late)
		}
		return true
	})
}

// Settled returns a channel that closes when the node's round ends, or else a peer's that
// it has answered. It is nil if there is neither. A door that has a backlog waits for it,
// since more calls would only take processor time from the round.
func (p *Protocol) Settled() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.round == nil && p.answeredAt.IsZero() {
		return nil
	}
	if p.ended == nil {
		p.ended = make(chan struct{})
	}
	return p.ended
}

// Reset gives back, on every node, what has been spent on some keys. It misses what
// peers have yet to announce, and reports whether it found anything.
func (p *Protocol) Reset(now time.Time, keys []counter.Key) (found bool) {
	for _, key := range keys {
		found = p.table.Forgive(p.At(now), key) || found
	}
	p.freed(now)
	return found
}
