// Package adaptive shrinks limits while the system behind them struggles.
package adaptive

import (
	"errors"
	"time"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Subject is where governors hear from each other.
const Subject = "load"

// MaxPin is the longest that a factor can be pinned for.
const MaxPin = 7 * 24 * time.Hour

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
type Governor struct{ options Options }

// New returns a Governor without loads. limiter.Options.Governor gives it its rules.
func New(options Options) *Governor { return &Governor{options: options} }

// SetRules replaces the loads.
func (g *Governor) SetRules(*rules.Set) {}

// Tick does what is due, and returns how long until it should be called again.
func (g *Governor) Tick(now time.Time) time.Duration { return time.Second }

// Receive handles a message from another node.
func (g *Governor) Receive(now time.Time, data []byte) {}

// Status describes each load, in the order of the rules.
func (g *Governor) Status() []Status { return nil }

// Leads reports whether this node computes a load's factors, and so should run its queries.
func (g *Governor) Leads(load string) bool { return true }

// Push takes a value for a gauge that has no query. One that is Invalid is
// recorded as such, and is an error too.
func (g *Governor) Push(now time.Time, load, gauge string, value float64) error { return nil }

// Polled takes the result of a gauge's query. trouble is Failed, Empty or, with a value, "".
func (g *Governor) Polled(now time.Time, load, gauge string, value float64, trouble Health) {}

// Pin sets every priority's factor on every node, for d. The factor is above 0 and
// at most 1, and d is at most MaxPin. With a d of zero, it ends a pin.
func (g *Governor) Pin(now time.Time, load string, factor float64, d time.Duration) error { return nil }

// Outcome is how a call to the upstream ended.
type Outcome uint8

// The outcomes.
const (
	Answered Outcome = iota
	// Errored calls got a 5xx, a reset or no connection.
	Errored
	// TimedOut calls ran out of Envoy's time, and Abandoned ones out of their client's.
	TimedOut
	Abandoned
)

// Sample is a call that went to an upstream.
type Sample struct {
	// Cluster is read only until Batch returns.
	Cluster []byte
	// Finished is on Envoy's clock: when the upstream began to answer, or was given up on.
	Finished time.Time
	// Latency is the time spent on the upstream, Envoy's queue for it included.
	Latency time.Duration
	Outcome Outcome
}

// Log is one access-log stream. Only one goroutine may use it.
type Log struct{}

// OpenLog begins a stream, which must be closed.
func (g *Governor) OpenLog() *Log { return &Log{} }

// Batch takes one message of the stream. Call it even when no entry of the
// message went upstream, since that shows that the stream is alive.
func (l *Log) Batch(now time.Time, samples []Sample) {}

// Close ends the stream.
func (l *Log) Close() {}
