package adaptive

import (
	"maps"
	"math"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// deadAfter is how long a node may go without reporting before another leads.
const deadAfter = 0.6

// load is one node's view of a rules.Load.
type load struct {
	spec    *rules.Load
	signals []Signal
	valve   Valve

	// pending gathers this node's next report.
	pending   report
	reporters map[meter.NodeID]*reporter
	history   history
	readings  map[string]*readings
	pin       pin
	// pinned is set while the valve has the pin's factor.
	pinned bool

	control control
	// told is the status last given to Options.Changed, and toldAt when.
	told   Status
	toldAt float64
}

// report is what a node tells the others of a load at each tick. Its times are
// relative to when it is sent, so nodes' clocks need not agree.
type report struct {
	// Since is when the node took up the load.
	Since int64
	// Admitted is a running total, so that a lost report loses no calls.
	Admitted float64
	Traffic  traffic
	Streams  int     `json:",omitempty"`
	Logged   bool    `json:",omitempty"`
	Results  results `json:",omitzero"`
	// Samples holds finish times and latencies.
	Samples [][2]float64 `json:",omitempty"`
	// Readings and Pin are the latest that the node knows of, whoever took them.
	Readings map[string]reading `json:",omitempty"`
	Pin      pin                `json:",omitzero"`
}

// reporter is a live node that has the load in its rules.
type reporter struct {
	since          int64
	heard, offered float64
	admitted       float64
	streams        int
}

// pin is an operator's factor. The highest Stamp is the latest on every node.
type pin struct {
	Stamp         int64
	Factor, Until float64
}

func newLoad() *load {
	l := &load{reporters: map[meter.NodeID]*reporter{}, control: newControl()}
	l.apply()
	return l
}

func (l *load) setSpec(spec *rules.Load) {
	before := l.readings
	l.spec, l.signals, l.readings = spec, signals(spec), map[string]*readings{}
	for _, gauge := range spec.Gauges {
		if l.readings[gauge.Name] = before[gauge.Name]; before[gauge.Name] == nil {
			l.readings[gauge.Name] = &readings{}
		}
	}
}

// nextReport returns what has happened here since the last one.
func (l *load) nextReport(now float64, streams int) *report {
	r := l.pending
	r.Traffic, r.Streams, r.Readings = l.valve.collect(), streams, map[string]reading{}
	r.Admitted += r.Traffic.admitted()
	l.pending = report{Since: r.Since, Admitted: r.Admitted}
	for i, s := range r.Samples {
		r.Samples[i] = [2]float64{microseconds(s[0] - now), microseconds(s[1])}
	}
	for name, gauge := range l.readings {
		if last := gauge.last; last.Stamp != 0 {
			last.At -= now
			r.Readings[name] = last
		}
	}
	if l.pin.Stamp != 0 {
		r.Pin = pin{Stamp: l.pin.Stamp, Factor: l.pin.Factor, Until: l.pin.Until - now}
	}
	return &r
}

// microseconds drops the digits that would only lengthen a message.
func microseconds(seconds float64) float64 { return math.Round(seconds*1e6) / 1e6 }

// hear takes in a report, this node's own too.
func (l *load) hear(now float64, id meter.NodeID, r *report) {
	h := &l.history
	h.advance(now)
	from := l.reporters[id]
	if from == nil || from.since != r.Since {
		from = &reporter{since: r.Since, admitted: r.Admitted - r.Traffic.admitted(), offered: -memory}
		l.reporters[id] = from
	}
	h.totals[len(h.totals)-1] += max(r.Admitted-from.admitted, 0)
	from.heard, from.admitted, from.streams = now, max(from.admitted, r.Admitted), r.Streams
	if r.Traffic.offered() > 0 {
		from.offered = now
	}

	slot := &h.slots[len(h.slots)-1]
	slot.traffic.add(&r.Traffic, 1)
	slot.results.add(r.Results)
	if r.Logged {
		h.logged = h.end
	}
	for _, s := range r.Samples {
		h.samples = append(h.samples, sample{finished: h.end + s[0], latency: s[1]})
		h.flush = max(h.flush, min(-s[0]-tick, longestFlush.Seconds()))
	}
	if r.Results.Calls > 0 {
		h.sampled = h.end
	}

	for name, reading := range r.Readings {
		if gauge := l.readings[name]; gauge != nil {
			reading.At += now
			gauge.add(reading)
		}
	}
	if r.Pin.Stamp > l.pin.Stamp {
		l.pin = pin{Stamp: r.Pin.Stamp, Factor: r.Pin.Factor, Until: now + r.Pin.Until}
		l.apply()
	}
}

// age forgets dead nodes and the distant past.
func (l *load) age(now float64) {
	l.history.advance(now)
	l.history.forget(l.control.Horizon)
	l.history.flush *= 1 - tick/(2*spans*l.control.Horizon)
	maps.DeleteFunc(l.reporters, func(_ meter.NodeID, r *reporter) bool { return now-r.heard > deadAfter })
}

// leader is the node that has had the load longest, so a newcomer, which knows
// nothing yet, never takes over from one that does.
func (l *load) leader() (leader meter.NodeID) {
	var since int64
	for id, r := range l.reporters {
		if leader == 0 || r.since < since || r.since == since && id < leader {
			leader, since = id, r.since
		}
	}
	return leader
}

// apply sets the valve.
func (l *load) apply() {
	s := l.control.setting
	if l.pinned = l.pin.Stamp != 0 && l.pin.Until > l.history.end; l.pinned {
		era := uint32(l.pin.Stamp>>10) | 1<<31
		s = uniform(l.pin.Factor)
		s.Eras = [...]uint32{era, era, era}
	}
	l.valve.setting.Store(&s)
}
