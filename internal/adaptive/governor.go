// Package adaptive shrinks limits while the system behind them struggles.
//
// Each signal of a load yields a rate that the system can take. The controller
// takes the lowest, and finds the factor at which the keys' demand adds up to it,
// so the heaviest keys lose first and light ones lose nothing. Limits themselves
// stay as they are: while reduced, each key is also paced at factor × limit ÷
// period, which acts at once and ends at once.
//
// Nodes report what they see ten times a second, and one of them computes for
// all. The price is that a cut comes a few tenths of a second after its cause.
package adaptive

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Subject is where governors hear from each other.
const Subject = "load"

// MaxPin is the longest that a factor can be pinned for.
const MaxPin = 7 * 24 * time.Hour

// stepAfter is how long after a tick the leader acts on the reports of that tick.
const stepAfter = 0.015

// ErrUnknown is wrapped by errors about a load or signal that the rules lack.
var ErrUnknown = errors.New("not in the rules")

// Options configures a Governor.
type Options struct {
	// View says who the node is, and whether it is in a minority.
	View func() *meter.View
	// Publish sends data to the other nodes' Receive, and takes ownership of it. It
	// must not block or call back, and is nil for a node alone.
	Publish func(data []byte)
	// Changed, if set, is called from Tick when a load's State, its Cause or the
	// Health of a signal has changed in a way that is worth a line in a log.
	Changed func(before, after Status)
}

// Governor is one node's part in controlling the loads. It is safe for concurrent use.
type Governor struct {
	options Options
	streams atomic.Int64

	mu    sync.Mutex
	loads []*load
	rand  *rand.Rand
	// epoch is on a whole second, so that all nodes tick together.
	epoch time.Time
	// reported and stepped number the last ticks that each was done for.
	reported, stepped float64
}

// New returns a Governor without loads. limiter.Options.Governor gives it its rules.
func New(options Options) *Governor {
	return &Governor{options: options, rand: rand.New(rand.NewPCG(0, 0)), reported: -1, stepped: -1}
}

// SetRules replaces the loads, and returns their valves by rules.Load.Index. A
// load that keeps its name keeps its state.
func (g *Governor) SetRules(set *rules.Set) []*Valve {
	g.mu.Lock()
	defer g.mu.Unlock()
	loads, valves := make([]*load, len(set.Loads())), make([]*Valve, len(set.Loads()))
	for i, spec := range set.Loads() {
		if loads[i] = g.find(spec.Name); loads[i] == nil {
			loads[i] = newLoad()
		}
		loads[i].setSpec(spec)
		valves[i] = &loads[i].valve
	}
	g.loads = loads
	return valves
}

func (g *Governor) find(name string) *load {
	for _, l := range g.loads {
		if l.spec.Name == name {
			return l
		}
	}
	return nil
}

// seconds uses the monotonic clock where now has one.
func (g *Governor) seconds(now time.Time) float64 {
	if g.epoch.IsZero() {
		g.epoch = now.Add(-time.Duration(now.Nanosecond()))
	}
	return now.Sub(g.epoch).Seconds()
}

// Tick does what is due, and returns how long until it should be called again.
func (g *Governor) Tick(now time.Time) time.Duration {
	wait, changes := g.tick(now)
	for _, change := range changes {
		g.options.Changed(change[0], change[1])
	}
	return duration(wait) + time.Microsecond
}

func (g *Governor) tick(now time.Time) (wait float64, changes [][2]Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at, view := g.seconds(now), g.options.View()
	current := math.Floor(at / tick)
	if current != g.reported {
		g.reported = current
		m := message{From: view.Self, Reports: map[string]*report{}}
		for _, l := range g.loads {
			if l.pending.Since == 0 {
				l.pending.Since = now.UnixNano()
			}
			m.Reports[l.spec.Name] = l.nextReport(at, int(g.streams.Load()))
			l.hear(at, view.Self, m.Reports[l.spec.Name])
		}
		g.publish(&m)
	}
	if due := current*tick + stepAfter; at < due && len(g.loads) > 0 {
		return due - at, nil
	}
	if current != g.stepped {
		g.stepped = current
		m := message{From: view.Self, Controls: map[string]*control{}}
		for _, l := range g.loads {
			if l.age(current * tick); l.leader() == view.Self {
				l.step(float64(view.Nodes) / float64(view.Members))
				m.Controls[l.spec.Name] = &l.control
			}
			l.apply()
			if before, after, changed := l.news(g.epoch); changed && g.options.Changed != nil {
				changes = append(changes, [2]Status{before, after})
			}
		}
		g.publish(&m)
	}
	return (current+1)*tick - at, changes
}

// Receive handles a message from another node, and ignores one that is not sound.
func (g *Governor) Receive(now time.Time, data []byte) {
	var m message
	if json.Unmarshal(data, &m) != nil || m.From == 0 || m.From == g.options.View().Self {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.loads {
		if r := m.Reports[l.spec.Name]; r != nil && r.valid() {
			l.hear(g.seconds(now), m.From, r)
		}
		if c := m.Controls[l.spec.Name]; c != nil && c.valid() && l.leader() == m.From {
			l.control = *c
			l.apply()
		}
	}
}

// Status describes each load, in the order of the rules.
func (g *Governor) Status() []Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	list := make([]Status, len(g.loads))
	for i, l := range g.loads {
		list[i] = l.status(g.epoch)
	}
	return list
}

// Leads reports whether this node computes a load's factors, and so should run its queries.
func (g *Governor) Leads(load string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.find(load)
	return l != nil && l.leader() == g.options.View().Self
}

// Push takes a value for a gauge that has no query. One that is Invalid is
// recorded as such, and is an error too.
func (g *Governor) Push(now time.Time, load, gauge string, value float64) error {
	return g.read(now, load, gauge, value, "", false)
}

// Polled takes the result of a gauge's query. trouble is Failed, Empty or, with a value, "".
func (g *Governor) Polled(now time.Time, load, gauge string, value float64, trouble Health) {
	// The status shows an invalid value, and a query may outlive its rule.
	_ = g.read(now, load, gauge, value, trouble, true)
}

func (g *Governor) read(now time.Time, load, name string, value float64, trouble Health, polled bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.find(load)
	if l == nil {
		return fmt.Errorf("load %q is %w", load, ErrUnknown)
	}
	gauge := l.gauge(name)
	if gauge == nil || polled != (gauge.Query != nil) {
		return fmt.Errorf("a pushed value %q of load %q is %w", name, load, ErrUnknown)
	}
	r := newReading(value, gauge.Target, trouble)
	r.Stamp, r.At = max(now.UnixNano(), l.readings[name].last.Stamp+1), g.seconds(now)
	if l.readings[name].add(r); r.Trouble == Invalid {
		return fmt.Errorf("%v is no use for %q: want a number from 0 to %d times its target of %v", value, name, absurd, gauge.Target)
	}
	return nil
}

// Pin sets every priority's factor on every node, for d. The factor is above 0 and
// at most 1, and d is at most MaxPin. With a d of zero, it ends a pin.
func (g *Governor) Pin(now time.Time, load string, factor float64, d time.Duration) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.find(load)
	switch {
	case l == nil:
		return fmt.Errorf("load %q is %w", load, ErrUnknown)
	case d < 0 || d > MaxPin:
		return fmt.Errorf("a pin for %v: want a time of at most %v", d, MaxPin)
	case d > 0 && !isFactor(factor):
		return fmt.Errorf("a factor of %v: want more than 0 and at most 1", factor)
	}
	l.history.advance(g.seconds(now))
	l.pin = pin{Stamp: max(now.UnixNano(), l.pin.Stamp+1), Factor: 1, Until: -memory}
	if d > 0 {
		l.pin.Factor, l.pin.Until = factor, g.seconds(now.Add(d))
	}
	l.apply()
	return nil
}
