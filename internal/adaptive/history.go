package adaptive

import (
	"cmp"
	"math"
	"slices"
)

// Within the controller, times are seconds on the node's own clock, and rates are
// calls a second.
const (
	// tick is how often nodes report and the controller acts.
	tick = 0.1
	// memory is how many ticks of admissions are kept.
	memory = 6000
	// spans is how many horizons of everything else are.
	spans = 4
)

// history is what the whole cluster has reported of a load. Every node keeps
// one, so that any can take over.
type history struct {
	// end is when the last of the slots ends.
	end   float64
	slots []slot
	// totals counts the calls admitted up to the end of each tick.
	totals []float64
	// samples is in no order until recentSamples sorts it.
	samples []sample
	// logged is when an access log last delivered anything, and sampled a sample.
	logged, sampled float64
	// flush is how long a sample may wait in Envoy.
	flush float64
}

type slot struct {
	traffic traffic
	results results
}

// results counts the calls that an upstream finished.
type results struct {
	Calls  float64 `json:",omitempty"`
	Errors float64 `json:",omitempty"`
	// Lost counts the calls whose answers nobody waited for.
	Lost float64 `json:",omitempty"`
}

func (r *results) add(more results) {
	r.Calls, r.Errors, r.Lost = r.Calls+more.Calls, r.Errors+more.Errors, r.Lost+more.Lost
}

type sample struct{ finished, latency float64 }

func ticks(seconds float64) int { return int(math.Round(seconds / tick)) }

// advance adds slots up to the one that a report belongs in if it arrives now.
func (h *history) advance(now float64) {
	// Peers' ticks may come a little before this node's.
	end := math.Floor(now/tick+0.3) * tick
	if h.totals == nil || ticks(end-h.end) > memory {
		*h = history{end: end, slots: make([]slot, 1), totals: make([]float64, 2), logged: -memory, sampled: -memory}
	}
	for range ticks(end - h.end) {
		h.slots, h.totals = append(h.slots, slot{}), append(h.totals, h.total())
	}
	h.end = max(h.end, end)
}

// forget drops what is too old to matter.
func (h *history) forget(horizon float64) {
	h.slots = h.slots[max(len(h.slots)-ticks(spans*horizon), 0):]
	h.totals = h.totals[max(len(h.totals)-memory, 0):]
	h.samples = slices.DeleteFunc(h.recentSamples(2*horizon, enoughSamples), func(s sample) bool { return s.finished < h.end-8*spans*horizon })
}

func (h *history) total() float64 { return h.totals[len(h.totals)-1] }

// admittedBy is the number of the call that was admitted at a time.
func (h *history) admittedBy(at float64) float64 {
	last := float64(len(h.totals) - 1)
	place := min(max(last-(h.end-at)/tick, 0), last)
	i := min(int(place), len(h.totals)-2)
	return h.totals[i] + (place-float64(i))*(h.totals[i+1]-h.totals[i])
}

// admitRate is the mean over the span before a time, or as much of it as is known.
func (h *history) admitRate(at, span float64) float64 {
	span = max(min(span, at-h.end+float64(len(h.totals)-1)*tick), tick)
	return (h.admittedBy(at) - h.admittedBy(at-span)) / span
}

func (h *history) recent(span float64) []slot {
	return h.slots[max(len(h.slots)-max(ticks(span), 1), 0):]
}

// rates returns the traffic of each second over the last span, or over as little
// of it as holds enough calls.
func (h *history) rates(span, enough float64) (t traffic) {
	slots := h.recent(span)
	for i := len(slots) - 1; i > 0; i-- {
		if enough -= slots[i].traffic.offered(); enough <= 0 {
			slots = slots[i:]
			break
		}
	}
	for i := range slots {
		t.add(&slots[i].traffic, 1/(float64(len(slots))*tick))
	}
	return t
}

// recentResults covers the last span, or more if that holds fewer than enough calls.
func (h *history) recentResults(span, enough float64) (r results, covered float64) {
	for i := len(h.slots) - 1; i >= 0 && (covered < max(span, tick)-tick/2 || r.Calls < enough); i-- {
		r.add(h.slots[i].results)
		covered += tick
	}
	return r, covered
}

// recentSamples returns, in order, the span up to the newest sample, or more if
// that holds fewer than enough.
func (h *history) recentSamples(span float64, enough int) []sample {
	slices.SortFunc(h.samples, func(a, b sample) int { return cmp.Compare(a.finished, b.finished) })
	first := max(len(h.samples)-enough, 0)
	for first > 0 && h.samples[first-1].finished > h.samples[len(h.samples)-1].finished-span {
		first--
	}
	return h.samples[first:]
}

// line is a least-squares fit.
type line struct{ n, x, y, xx, xy, yy float64 }

func (l *line) add(x, y float64) {
	l.n++
	dx, dy := x-l.x, y-l.y
	l.x, l.y = l.x+dx/l.n, l.y+dy/l.n
	l.xx, l.xy, l.yy = l.xx+dx*(x-l.x), l.xy+dx*(y-l.y), l.yy+dy*(y-l.y)
}

func (l *line) slope() float64 { return l.xy / max(l.xx, 1e-12) }

func (l *line) correlation() float64 { return l.xy / max(math.Sqrt(l.xx*l.yy), 1e-12) }
