package rls

import (
	"sync/atomic"
	"time"
)

// Stats is what the doors have answered since the server was made. Every door,
// fault and bucket is listed, even at zero.
type Stats struct {
	Doors []DoorStats
	// Faults counts, by kind, the calls that got no verdict from the limiter.
	Faults map[string]uint64
	// LogStreams is the access-log streams now open. LogEntries counts their HTTP
	// entries, and LogMalformed those of them that could not be read.
	LogStreams, LogEntries, LogMalformed uint64
	// FailedHandshakes counts the connections that TLS turned away.
	FailedHandshakes uint64
}

// DoorStats counts one door's calls.
type DoorStats struct {
	// Door is "ratelimit", "json" or "authz".
	Door string
	// Refused includes calls refused for a fault. Failed ones got an error.
	Allowed, Refused, Failed uint64
	// Latency runs from a decoded call to its encoded reply. It includes waits for
	// peers, and not the time in a leaky bucket's queue.
	Latency Histogram
}

// Histogram is a distribution of durations.
type Histogram struct {
	Buckets []Bucket
	// Count includes the durations past the last bucket.
	Count uint64
	Sum   time.Duration
}

// Bucket is cumulative: it counts every duration up to its bound.
type Bucket struct {
	UpTo  time.Duration
	Count uint64
}

const us, ms = time.Microsecond, time.Millisecond

var latencyBounds = [...]time.Duration{
	10 * us, 25 * us, 50 * us, 100 * us, 250 * us, 500 * us,
	ms, 2500 * us, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms, time.Second, 5 * time.Second,
}

type outcome uint8

const (
	allowed outcome = iota
	refused
	failed
	outcomes
)

// door counts calls by outcome and latency at once, so that a call costs two
// atomic additions and a snapshot's totals agree.
type door struct {
	calls [outcomes][len(latencyBounds) + 1]atomic.Uint64
	spent atomic.Int64
}

func (d *door) record(o outcome, latency time.Duration) {
	bucket := 0
	for bucket < len(latencyBounds) && latency > latencyBounds[bucket] {
		bucket++
	}
	d.calls[o][bucket].Add(1)
	d.spent.Add(int64(latency))
}

func (d *door) snapshot(name string) DoorStats {
	var totals [outcomes]uint64
	h := Histogram{Sum: time.Duration(d.spent.Load())}
	for bucket := range len(latencyBounds) + 1 {
		for o := range outcomes {
			n := d.calls[o][bucket].Load()
			totals[o] += n
			h.Count += n
		}
		if bucket < len(latencyBounds) {
			h.Buckets = append(h.Buckets, Bucket{latencyBounds[bucket], h.Count})
		}
	}
	return DoorStats{Door: name, Allowed: totals[allowed], Refused: totals[refused], Failed: totals[failed], Latency: h}
}

// Stats returns a snapshot.
func (s *Server) Stats() Stats {
	stats := Stats{
		Doors:  []DoorStats{s.rateLimitDoor.snapshot("ratelimit"), s.jsonDoor.snapshot("json"), s.authzDoor.snapshot("authz")},
		Faults: map[string]uint64{},

		LogStreams:   uint64(s.logs.streams.Load()),
		LogEntries:   s.logs.entries.Load(),
		LogMalformed: s.logs.malformed.Load(),

		FailedHandshakes: s.failedHandshakes.Load(),
	}
	for f := noFault + 1; f < faultKinds; f++ {
		stats.Faults[f.String()] = s.faults[f].Load()
	}
	return stats
}
