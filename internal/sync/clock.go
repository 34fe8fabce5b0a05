package sync

import (
	"slices"
	"sync/atomic"
	"time"

	"extauthz/internal/meter"
)

// Counts are kept by wall time, so one wrong clock would drop live counts, or keep
// dead ones for everyone. In a cluster a node therefore runs on its monotonic clock,
// set by its own wall clock only while that agrees with the median of all.
const (
	// clockTolerance is well above the delay of a slow bus, which would pass for skew.
	clockTolerance = time.Second
	// readingLasts is how long the least delayed reading of a peer's clock stands.
	readingLasts = 10 * time.Second
)

// timekeeping holds clocks as what they showed when the node started.
type timekeeping struct {
	agreed atomic.Int64
	// adopted is set once a starting node has taken the time from a ready one.
	adopted atomic.Bool
}

// clockReading is a peer's wall clock, as it would have been when this node started.
type clockReading struct {
	start meter.Time
	taken time.Time
}

// At returns the cluster's time.
func (p *Protocol) At(now time.Time) meter.Time {
	if p.transport == nil {
		return p.alarms.Wall(now)
	}
	return meter.Time(p.time.agreed.Load()).Add(now.Sub(p.started))
}

func (p *Protocol) atStart(now time.Time, shown meter.Time) meter.Time {
	return shown.Add(-now.Sub(p.started))
}

func (p *Protocol) setTime(now time.Time, start meter.Time) {
	if own := p.atStart(now, p.alarms.Wall(now)); own.Sub(start).Abs() <= clockTolerance {
		start = own
	}
	p.time.agreed.Store(int64(start))
}

// tellTime adds this node's clocks to a message.
func (p *Protocol) tellTime(now time.Time, m *message) {
	if m.wall = p.alarms.Wall(now); p.Ready() {
		m.agreed = p.At(now)
	}
}

// adoptTime must come before a starting node judges a message's counts by its clock.
func (p *Protocol) adoptTime(now time.Time, m *message) {
	if m.agreed > 0 && !p.Ready() && p.time.adopted.CompareAndSwap(false, true) {
		p.setTime(now, p.atStart(now, m.agreed))
	}
}

func (p *Protocol) readClock(now time.Time, from *peer, m *message) {
	// A delay can only make a clock seem behind.
	if start := p.atStart(now, m.wall); m.wall > 0 && (start > from.clock.start || now.Sub(from.clock.taken) > readingLasts) {
		from.clock = clockReading{start: start, taken: now}
	}
}

// agreeTime takes the median of the members' clocks. Of two, it keeps to the nearer.
func (p *Protocol) agreeTime(now time.Time) {
	if p.time.adopted.Load() && !p.Ready() {
		return
	}
	clocks := []meter.Time{p.atStart(now, p.alarms.Wall(now))}
	for _, peer := range p.peers {
		if !peer.clock.taken.IsZero() {
			clocks = append(clocks, peer.clock.start)
		}
	}
	slices.Sort(clocks)
	median, other, current := clocks[(len(clocks)-1)/2], clocks[len(clocks)/2], meter.Time(p.time.agreed.Load())
	if other.Sub(current).Abs() < median.Sub(current).Abs() {
		median = other
	}
	p.setTime(now, median)
}
