package adaptive

import (
	"math"

	"extauthz/internal/rules"
)

const (
	// absurd is the multiple of its target past which a value is a mistake.
	absurd = 1000
	// A gauge is stale after three intervals, within these bounds.
	soonestStale, latestStale = 15.0, 300.0
	// longestLag is the longest average that a gauge is expected to be.
	longestLag = 60.0
	// keptReadings are spread over twice that.
	keptReadings = 120
)

// reading is one value of a gauge. The highest Stamp is the latest on every node.
type reading struct {
	Stamp   int64
	Value   float64 `json:",omitempty"`
	Trouble Health  `json:",omitempty"`
	// At is relative to the message while the reading is in one.
	At float64
}

func newReading(value, target float64, trouble Health) reading {
	if trouble == "" && !(value >= 0 && value <= min(absurd*target, math.MaxFloat64)) {
		trouble = Invalid
	}
	if trouble != "" {
		value = 0
	}
	return reading{Value: value, Trouble: trouble}
}

// readings is the recent past of a gauge.
type readings struct {
	last reading
	// gap is the time between the last two.
	gap  float64
	past []reading
}

func (r *readings) add(next reading) {
	if next.Stamp <= r.last.Stamp {
		return
	}
	if r.last.Stamp != 0 {
		r.gap = next.At - r.last.At
	}
	r.last = next
	if n := len(r.past); next.Trouble == "" && (n == 0 || next.At-r.past[n-1].At >= 2*longestLag/keptReadings) {
		r.past = append(r.past, next)
	}
	for len(r.past) > 0 && r.past[0].At < next.At-2*longestLag {
		r.past = r.past[1:]
	}
}

// reflected returns the rate of admissions that the last reading stands for: the
// mean over whichever span the gauge has followed most closely. Without evidence
// it is the rate that cuts most gently.
func (r *readings) reflected(h *history, admitted float64) float64 {
	rate, closest := max(h.admitRate(r.last.At, longestLag), admitted), 0.6
	for _, lag := range [...]float64{longestLag, 45, 30, 20, 15, 10, 5, 2} {
		var fit line
		for _, past := range r.past {
			fit.add(h.admitRate(past.At, lag), past.Value)
		}
		if c := fit.correlation(); fit.n > 3 && c > closest {
			rate, closest = h.admitRate(r.last.At, lag), c
		}
	}
	return rate
}

// steerGauge takes the gauge to be in proportion to the calls that it reflects.
func (l *loop) steerGauge(m *moment, gauge *rules.Gauge, r *readings) {
	interval := r.gap
	if gauge.Query != nil {
		interval = gauge.Query.Interval.Seconds()
	}
	switch {
	case r.last.Stamp == 0:
		l.fade(m, Missing)
		return
	case m.end-r.last.At > max(min(3*r.gap, latestStale), 3*min(interval, latestStale), soonestStale):
		l.fade(m, Stale)
		return
	case r.last.Trouble != "":
		l.fade(m, r.last.Trouble)
		return
	}
	value, admitted := r.last.Value, m.admitRate(m.end, max(m.horizon, 1))
	if value <= gauge.Target {
		l.Base, l.Trial = 0, trial{}
	}
	target := max(gauge.Target, 1.25*l.Base)
	// Calls that have only just begun would look fewer than they are.
	flowing := admitted > 0 && m.admittedBy(m.end-1) > m.admittedBy(m.end-longestLag)
	if l.active() && value > target && l.Trial.futile(m, value, admitted, longestLag, 0.15) {
		l.Base = value
		l.release()
	} else if l.active() && l.Seen != r.last.Stamp || !l.active() && value > target && flowing {
		ratio := min(max(0.95*target/max(value, 1e-300), deepestCut), absurd)
		want := max(r.reflected(m.history, admitted)*ratio, min(ratio, 1)*admitted/2)
		if l.active() {
			// Half of the way in 5 s, or in 2 s where there is plenty of room.
			step := min(r.gap/5, 1) / 2
			if ratio > 4 {
				step, want = min(r.gap/2, 1)/2, max(want, 4*admitted)
			}
			// A gauge that has hit its ceiling, as CPU does, understates the overload.
			if l.Trial.Age > 5 && value > 0.93*l.Trial.Value {
				want = min(want, l.Rate*ratio*ratio)
			}
			want = l.Rate * math.Pow(min(max(want/l.Rate, deepestCut), 4), step)
		}
		l.budget, l.Seen = level(max(want, m.leastRate())), r.last.Stamp
	}
	l.judge(value, gauge.Target, l.Base > 0)
}
