package adaptive

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// State is what is being done about a load.
type State string

// The states.
const (
	// Normal leaves the full limits in force.
	Normal State = "normal"
	// Reducing paces the heaviest clients.
	Reducing State = "reducing"
	// Floored is Reducing, but the limits' floors admit more than the load can take.
	Floored State = "floored"
	// Pinned applies an operator's factor, whatever the signals say.
	Pinned State = "pinned"
)

// States lists every state.
func States() []State { return []State{Normal, Reducing, Floored, Pinned} }

// Health is how far a signal can be acted on.
type Health string

// The kinds of health. Only Under and Over can hold limits down.
const (
	// Missing signals have never had a value.
	Missing Health = "missing"
	Under   Health = "ok"
	Over    Health = "over"
	// Unrelated signals are over target, but cutting did not move them.
	Unrelated Health = "unrelated"
	// Stale signals have stopped arriving.
	Stale Health = "stale"
	// Failed is a query that got no usable answer, and Empty one that found no series.
	Failed Health = "failed"
	Empty  Health = "empty"
	// Invalid values are NaN, infinite, negative or over a thousand times the target.
	Invalid Health = "invalid"
)

// Healths lists every kind of health.
func Healths() []Health {
	return []Health{Missing, Under, Over, Unrelated, Stale, Failed, Empty, Invalid}
}

// Status is a load as the whole cluster sees it. Its numbers are finite.
type Status struct {
	Load  string `json:"load"`
	State State  `json:"state"`
	// Cause names the signal that limits are reduced for, or is empty.
	Cause string `json:"cause,omitempty"`
	// Factors is the share of each limit in force, before floors, by rules.Priority.
	Factors [rules.Priorities]float64 `json:"factors"`
	// Offered is the calls a second that their full limits would admit, and
	// Admitted those that were.
	Offered  float64  `json:"offered"`
	Admitted float64  `json:"admitted"`
	Signals  []Signal `json:"signals"`
	// Leader is the node that computes the factors, or zero before there is one.
	Leader      Node      `json:"leader"`
	PinnedUntil time.Time `json:"pinned_until,omitzero"`
}

// Node is a node's ID as people see it: eight hex digits, or nothing for zero.
type Node meter.NodeID

func (n Node) String() string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%08x", uint32(n))
}

// MarshalText implements encoding.TextMarshaler.
func (n Node) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Node) UnmarshalText(text []byte) error {
	id, err := strconv.ParseUint(cmp.Or(string(text), "0"), 16, 32)
	*n = Node(id)
	return err
}

// Signal is one of a load's signals. Latency is in seconds, and errors are a ratio.
type Signal struct {
	Name   string  `json:"name"`
	Health Health  `json:"health"`
	Value  float64 `json:"value"` // the last that was usable, or zero
	Target float64 `json:"target"`
}

func (l *load) status(epoch time.Time) Status {
	c := &l.control
	s := Status{
		Load: l.spec.Name, State: c.State, Cause: c.Cause, Factors: l.valve.setting.Load().Factors,
		Offered: c.Offered, Admitted: c.Admitted, Signals: slices.Clone(l.signals), Leader: Node(l.leader()),
	}
	if l.pinned {
		s.State, s.Cause, s.PinnedUntil = Pinned, "", epoch.Add(duration(l.pin.Until)).Round(time.Millisecond).UTC()
	}
	for i := range s.Signals {
		if one := c.Loops[s.Signals[i].Name]; one != nil {
			s.Signals[i].Health, s.Signals[i].Value = one.Health, one.Value
		}
	}
	return s
}

// quietFor is the least time between news of signals alone, which can flap.
const quietFor = 5.0

// news reports whether the status has changed since it last did. A signal that is
// being steered crosses its target all the time, which is no news.
func (l *load) news(epoch time.Time) (before, after Status, changed bool) {
	before, after = l.told, l.status(epoch)
	if before.Load == "" {
		before = Status{Load: after.Load, State: Normal, Factors: uniform(1).Factors, Signals: l.signals}
		l.told, l.toldAt = before, -quietFor
	}
	working := func(s Signal) bool { return s.Health == Under || s.Health == Over }
	same := slices.EqualFunc(before.Signals, after.Signals, func(a, b Signal) bool {
		return a.Name == b.Name && (a.Health == b.Health || working(a) && working(b))
	})
	if before.State == after.State && before.Cause == after.Cause && (same || l.history.end-l.toldAt < quietFor) {
		return before, after, false
	}
	l.told, l.toldAt = after, l.history.end
	return before, after, true
}
