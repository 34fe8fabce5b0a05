package overload

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The marks that an overload is judged by.
const (
	// Bound is the most that a second's p95 may be, and that an answer may take to count as goodput.
	Bound        = Target * 3 / 2
	SettleWithin = 5 * time.Second
	// Window is the span, wherever it starts, over which goodput and admissions are taken.
	Window = 3 * time.Second

	leastGoodput  = 0.90
	mostSwing     = 0.15
	recoverWithin = 15 * time.Second
)

// verdict collects misses.
type verdict []error

// require takes what must hold, so that a NaN is a miss.
func (v *verdict) require(holds bool, format string, args ...any) {
	if !holds {
		*v = append(*v, fmt.Errorf(format, args...))
	}
}

func (v *verdict) requireReplies(calls []Call) {
	if i := slices.IndexFunc(calls, func(c Call) bool { return c.Err != nil }); i >= 0 {
		*v = append(*v, fmt.Errorf("%s's call at %v got no reply: %w", calls[i].name(), calls[i].Sent, calls[i].Err))
	}
}

// Judge returns every mark that the run missed.
func (r Result) Judge() error {
	var v verdict
	v.requireReplies(r.Calls)
	for _, p := range []Phase{Surge, Halved} {
		f := r.Settled(p)
		v.require(f.Goodput >= leastGoodput, "%s: goodput fell to %.1f%% of capacity, want %.0f%%", p.Name, 100*f.Goodput, 100*leastGoodput)
		v.require(f.Swing <= mostSwing, "%s: admissions strayed %.1f%% from their mean, want %.0f%% at most", p.Name, 100*f.Swing, 100*mostSwing)
		v.require(f.P95 <= Bound, "%s: a second's p95 was %v, want %v at most", p.Name, f.P95, Bound)
	}
	refused := pick(r.Calls, sent, Light.made, Call.refused)
	v.require(len(refused) == 0, "light clients were refused %d times, first at %v", len(refused), refused[:min(5, len(refused))])

	back, reduced := r.Recovery()
	v.require(reduced, "no reply showed a reduced limit")
	v.require(back <= recoverWithin, "full limits were not back %v after the load ended", recoverWithin)
	v.require(slices.Equal(r.Garbled, loggedHeaders), "invalid UTF-8 passed Envoy in %v, want %v", r.Garbled, loggedHeaders)
	return errors.Join(v...)
}

// Recovery returns how long after the load's end the replies began to show the
// full limit for good, and whether any had shown less. If they never did
// begin, it is the rest of the run.
func (r Result) Recovery() (back time.Duration, reduced bool) {
	since := Whole.To
	for _, c := range slices.Backward(r.Calls) {
		if c.Limit != FullLimit || c.refused() {
			break
		}
		since = c.Sent
	}
	return max(0, since-Halved.To), slices.ContainsFunc(r.Calls, Call.reduced)
}
