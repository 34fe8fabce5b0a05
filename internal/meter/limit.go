// Package meter holds the arithmetic of each algorithm. It works on values:
// time is an argument, and nothing here locks or does I/O.
package meter

import "time"

// Time is nanoseconds since the Unix epoch. Nodes compare their times, so it
// is wall time.
type Time int64

// At converts a clock reading.
func At(t time.Time) Time { return Time(t.UnixNano()) }

// Add returns t moved by d, or the last Time where that would overflow.
func (t Time) Add(d time.Duration) Time {
	if sum := t + Time(d); d <= 0 || sum > t {
		return sum
	}
	return never
}

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Algorithm says how spending is given back. The numbers are part of each
// key's digest and cross the network, so they never change.
type Algorithm uint8

// The algorithms.
const (
	SlidingWindow Algorithm = 1
	FixedWindow   Algorithm = 2
	TokenBucket   Algorithm = 3
	LeakyBucket   Algorithm = 4
	// Concurrent counts leases. Its period is how long one lasts.
	Concurrent Algorithm = 5
)

// Valid reports whether a is one of the algorithms.
func (a Algorithm) Valid() bool { return a >= SlidingWindow && a <= Concurrent }

// Drains reports whether spending is given back at a constant rate.
func (a Algorithm) Drains() bool { return a == TokenBucket || a == LeakyBucket }

// String returns the name that rule files use.
func (a Algorithm) String() string {
	switch a {
	case SlidingWindow:
		return "sliding_window"
	case FixedWindow:
		return "fixed_window"
	case TokenBucket:
		return "token_bucket"
	case LeakyBucket:
		return "leaky_bucket"
	case Concurrent:
		return "concurrent"
	}
	return "unknown"
}

// DefaultAlgorithm is the algorithm of a limit that names none: quotas follow
// the calendar, and shorter periods slide.
func DefaultAlgorithm(p Period) Algorithm {
	if p.Duration() >= QuotaPeriod {
		return FixedWindow
	}
	return SlidingWindow
}

// Limit allows Amount in each Period.
type Limit struct {
	Amount    uint64
	Period    Period
	Algorithm Algorithm
	// Burst is the size of a bucket. Zero means Amount.
	Burst uint64
}

// Capacity is the most that can be spent at one moment.
func (l Limit) Capacity() uint64 {
	if l.Burst > 0 && l.Amount > 0 {
		// A bucket remembers no debt that takes longer than this to drain.
		return min(l.Burst, l.Refill(MaxPeriod))
	}
	return l.Amount
}
