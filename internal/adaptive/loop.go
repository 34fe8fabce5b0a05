package adaptive

import "math"

const (
	// deepestCut is the least share of the throughput that one step asks for.
	deepestCut = 0.2
	// calmFor is the least time that demand must fit for a signal to let go.
	calmFor = 3.0
	// aim is the share of its target that a signal from the access log is steered to.
	aim = 0.8
)

// moment is what the loops see at one tick.
type moment struct {
	*history
	// horizon is how long a change of rate takes to show, and so to correct.
	horizon float64
	// offered is the demand, and pacing is set if some of it is being refused.
	offered float64
	pacing  bool
	// streams counts the access logs that are open.
	streams int
}

// leastRate keeps enough calls flowing to see a recovery.
func (m *moment) leastRate() float64 { return 2 / m.horizon }

// budget is how many calls a second a signal allows.
type budget struct {
	// Rate is zero when there is no bound.
	Rate float64 `json:",omitempty"`
	// Steady is what Rate will be once a backlog has gone.
	Steady float64 `json:",omitempty"`
	// Spare is how much demand of higher priorities is left alone meanwhile.
	Spare float64 `json:",omitempty"`
}

func level(rate float64) budget { return budget{Rate: rate, Steady: rate, Spare: rate} }

// loop turns one signal into a budget. The leader hands it on to the next.
type loop struct {
	Health Health
	Value  float64 `json:",omitempty"`
	budget
	// Base is the value that the signal has without our load, as far as is known.
	Base  float64 `json:",omitempty"`
	Trial trial   `json:",omitzero"`
	// Calm is how long demand has fitted, and Easy how long more has seemed possible.
	Calm float64 `json:",omitempty"`
	Easy float64 `json:",omitempty"`

	Queue queueing `json:",omitzero"`
	// Seen is the stamp of the last reading acted on.
	Seen int64 `json:",omitempty"`
}

func (l *loop) active() bool { return l.Rate > 0 }

func (l *loop) release() { l.budget, l.Trial, l.Calm, l.Easy = budget{}, trial{}, 0, 0 }

// settle lets go once demand has fitted for a while.
func (l *loop) settle(m *moment) {
	if !l.active() {
		return
	}
	l.Rate, l.Steady = max(l.Rate, m.leastRate()), max(l.Steady, m.leastRate())
	if l.Calm += tick; m.offered >= min(l.Rate, l.Steady) {
		l.Calm = 0
	}
	if l.Calm >= max(calmFor, m.horizon) {
		l.release()
	}
}

// fade doubles the budget each second, for a signal that cannot be used.
func (l *loop) fade(m *moment, health Health) {
	l.Health, l.Trial = health, trial{}
	l.budget = level(min(l.Steady*math.Exp2(tick), max(l.Steady, 4*m.offered)))
}

// probe returns how much to raise the rate by in this tick. It starts at first in each
// horizon and ends at doubling, for as long as there is room and demand for it.
func (l *loop) probe(m *moment, room bool, first float64) float64 {
	if !room || !m.pacing {
		l.Easy = 0
		return 1
	}
	l.Easy += tick
	return math.Pow(1+min(first*math.Exp2(l.Easy/m.horizon), 1), tick/m.horizon)
}

// judge sets the value and the health of a signal that is arriving.
func (l *loop) judge(value, target float64, excused bool) {
	switch l.Value = value; {
	case value <= target:
		l.Health = Under
	case excused && !l.active():
		l.Health = Unrelated
	default:
		l.Health = Over
	}
}

// trial watches whether cutting moves a signal.
type trial struct{ Age, Low, Value, Rate float64 }

// futile reports whether the value has stayed flat for patience, half of it with
// the rate under depth of what it was, or as low as it goes.
func (t *trial) futile(m *moment, value, rate, patience, depth float64) bool {
	if t.Age += tick; value < 0.8*t.Value || value > 1.25*t.Value {
		*t = trial{Value: value, Rate: rate}
	}
	if t.Rate = max(t.Rate, rate); rate < max(depth*t.Rate, 1.5*m.leastRate()) {
		t.Low += tick
	}
	return t.Age >= patience && t.Low >= patience/2
}

// steerCapacity holds admissions to a declared rate.
func (l *loop) steerCapacity(m *moment, capacity float64) {
	l.judge(m.offered, capacity, false)
	if l.active() || m.offered > capacity {
		l.budget = level(capacity)
	}
}
