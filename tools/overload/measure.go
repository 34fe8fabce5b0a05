package overload

import (
	"fmt"
	"iter"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"extauthz/tools/load"
)

// events are moments in a run, in order.
type events []time.Duration

func sent(c Call) time.Duration { return c.Sent }
func done(c Call) time.Duration { return c.Done }

// pick returns the moments at which the calls that pass every test were sent or done.
func pick(calls []Call, at func(Call) time.Duration, tests ...func(Call) bool) (e events) {
	for _, c := range calls {
		if !slices.ContainsFunc(tests, func(test func(Call) bool) bool { return !test(c) }) {
			e = append(e, at(c))
		}
	}
	slices.Sort(e)
	return e
}

func (class Class) made(c Call) bool { return c.Class == class }
func (s Span) saw(c Call) bool       { return s.From <= c.Done && c.Done < s.To }
func (c Call) answered() bool        { return c.Status == http.StatusOK }
func (c Call) good() bool            { return c.answered() && c.Done-c.Sent <= Bound }
func (c Call) failed() bool          { return !c.answered() && !c.refused() }
func (c Call) reduced() bool         { return c.Limit > 0 && c.Limit < FullLimit }

func (e events) count(s Span) int {
	from, _ := slices.BinarySearch(e, s.From)
	to, _ := slices.BinarySearch(e, s.To)
	return to - from
}

func (e events) rate(s Span) float64 { return float64(e.count(s)) / (s.To - s.From).Seconds() }

// extremes returns the lowest and highest rate in any window of a width within s.
func (e events) extremes(s Span, width time.Duration) (low, high float64) {
	low = math.Inf(1)
	for w := range s.windows(width, time.Millisecond) {
		rate := e.rate(w)
		low, high = min(low, rate), max(high, rate)
	}
	return low, high
}

func (s Span) windows(width, step time.Duration) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for from := s.From; from+width <= s.To; from += step {
			if !yield(Span{from, from + width}) {
				return
			}
		}
	}
}

// Second is the calls that ended in one second.
type Second struct {
	Span
	Admitted int // by when they were sent
	Answered int // with 200
	Good     int // with 200, within Bound
	// P95 is over the calls that were not refused, and 0 without any.
	P95                       time.Duration
	Light                     int
	LightRefused, LightFailed int
	Limit                     int // the lowest that a reply gave
}

// Seconds sums up each second of s.
func Seconds(calls []Call, s Span) (seconds []Second) {
	admitted := pick(calls, sent, Call.admitted)
	for w := range s.windows(time.Second, time.Second) {
		ended := slices.DeleteFunc(slices.Clone(calls), func(c Call) bool { return !w.saw(c) })
		count := func(tests ...func(Call) bool) int { return len(pick(ended, done, tests...)) }
		latencies := pick(ended, func(c Call) time.Duration { return c.Done - c.Sent }, func(c Call) bool { return !c.refused() })
		second := Second{
			Span: w, Admitted: admitted.count(w), Answered: count(Call.answered), Good: count(Call.good),
			P95:   load.Result{Latencies: latencies}.Quantile(0.95),
			Light: count(Light.made), LightRefused: count(Light.made, Call.refused), LightFailed: count(Light.made, Call.failed),
		}
		for _, c := range ended {
			if c.Limit > 0 && (second.Limit == 0 || c.Limit < second.Limit) {
				second.Limit = c.Limit
			}
		}
		seconds = append(seconds, second)
	}
	return seconds
}

// String lists each second's figures.
func (r Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "capacity %.0f a second from %v, %.0f from %v; the load ends at %v; %v\n",
		r.Capacity(Surge), Surge.From, r.Capacity(Halved), Halved.From, Halved.To, r.Noise)
	fmt.Fprintln(&b, "second admitted answered  good p95(ms) light-refused limit")
	for i, s := range Seconds(r.Calls, Whole) {
		fmt.Fprintf(&b, "%6d %8d %8d %5d %7d %13d %5d\n", i, s.Admitted, s.Answered, s.Good, s.P95.Milliseconds(), s.LightRefused, s.Limit)
	}
	return b.String()
}

// Capacity returns the calls a second that the backend could serve in a phase.
func (r Result) Capacity(p Phase) float64 { return r.WorkerRate * float64(p.Workers) }

// Figures are the worst of a phase, once it has had time to settle.
type Figures struct {
	Goodput, Throughput float64       // the lowest in any window, as shares of capacity
	Swing               float64       // how far any window's admissions are from their mean, as a share of it
	P95                 time.Duration // the highest of any second
}

// Settled measures a phase.
func (r Result) Settled(p Phase) (f Figures) {
	s := p.after(SettleWithin)
	goodput, _ := pick(r.Calls, done, Call.good).extremes(s, Window)
	throughput, _ := pick(r.Calls, done, Call.answered).extremes(s, Window)
	f.Goodput, f.Throughput = goodput/r.Capacity(p), throughput/r.Capacity(p)
	admitted := pick(r.Calls, sent, Call.admitted)
	f.Swing = admitted.straying(s, Window, admitted.rate(s))
	for _, second := range Seconds(r.Calls, s) {
		f.P95 = max(f.P95, second.P95)
	}
	return f
}

// straying returns how far the rate in any window is from want, as a share of it.
func (e events) straying(s Span, width time.Duration, want float64) float64 {
	low, high := e.extremes(s, width)
	return max(want-low, high-want) / want
}
