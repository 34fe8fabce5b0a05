package adaptive

import (
	"math/rand/v2"
	"time"
)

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

// longestFlush bounds how long a sample is thought to have waited in Envoy.
const longestFlush = 10 * time.Second

// Log is one access-log stream. Only one goroutine may use it.
type Log struct {
	governor *Governor
	// skew is how far Envoy's clock is behind, once known.
	skew  time.Duration
	known bool
	// last is when the previous batch came.
	last time.Time
}

// OpenLog begins a stream, which must be closed.
func (g *Governor) OpenLog() *Log {
	g.streams.Add(1)
	return &Log{governor: g}
}

// Close ends the stream.
func (l *Log) Close() { l.governor.streams.Add(-1) }

// Batch takes one message of the stream. Call it even when no entry of the
// message went upstream, since that shows that the stream is alive.
func (l *Log) Batch(now time.Time, samples []Sample) {
	l.align(now, samples)
	g := l.governor
	g.mu.Lock()
	defer g.mu.Unlock()
	at := g.seconds(now)
	for _, load := range g.loads {
		load.pending.Logged = true
		for i := range samples {
			if s := &samples[i]; string(s.Cluster) == load.spec.Cluster && load.spec.Cluster != "" {
				load.finish(at-(now.Sub(s.Finished)-l.skew).Seconds(), at, s, g.rand)
			}
		}
	}
}

// align takes the freshest sample seen to have had no delay. The estimate creeps
// up, and jumps when it is far out, to follow a clock that drifts or steps.
func (l *Log) align(now time.Time, samples []Sample) {
	if len(samples) == 0 {
		return
	}
	least := now.Sub(samples[0].Finished)
	for i := range samples {
		least = min(least, now.Sub(samples[i].Finished))
	}
	if l.skew += now.Sub(l.last) / 20; !l.known || least < l.skew || least-l.skew > longestFlush {
		l.skew, l.known = least, true
	}
	l.last = now
}

// finish counts a call, and keeps a fair choice of the tick's samples.
func (l *load) finish(finished, now float64, s *Sample, random *rand.Rand) {
	r := &l.pending
	r.Results.Calls++
	if s.Outcome == Errored || s.Outcome == TimedOut {
		r.Results.Errors++
	}
	if s.Outcome == TimedOut || s.Outcome == Abandoned {
		r.Results.Lost++
	}
	// An error that comes at once says nothing of the queue.
	if now-finished > longestFlush.Seconds() || s.Outcome == Errored && s.Latency < time.Millisecond {
		return
	}
	kept := [2]float64{finished, max(s.Latency.Seconds(), 0)}
	if room := min(max(200/l.control.Horizon, 8), 128); len(r.Samples) < int(room) {
		r.Samples = append(r.Samples, kept)
	} else if i := random.IntN(int(r.Results.Calls)); i < len(r.Samples) {
		r.Samples[i] = kept
	}
}
