package rls

import (
	"net/http"
	"time"

	data "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"

	"extauthz/internal/adaptive"
)

// Sets of ResponseFlags.
const (
	// upstream_request_timeout, stream_idle_timeout, upstream_max_stream_duration_reached, duration_timeout
	timeoutFlags = 1<<3 | 1<<17 | 1<<20 | 1<<23
	// upstream_remote_reset, upstream_connection_failure, upstream_connection_termination,
	// upstream_overflow, upstream_protocol_error
	failureFlags = 1<<5 | 1<<6 | 1<<7 | 1<<8 | 1<<24
)

// sample says how the upstream did, unless the entry tells nothing of that. It
// leaves the cluster to the caller.
func (e *logEntry) sample() (adaptive.Sample, bool) {
	kind := data.AccessLogType(e.kind)
	final := !e.intermediate && (kind == data.AccessLogType_DownstreamEnd || kind == data.AccessLogType_NotSet)
	if !final || e.attempts == 0 {
		return adaptive.Sample{}, false
	}
	outcome, end := e.outcome(), e.ended.duration()
	if e.answered.set {
		end = e.answered.duration()
	} else if outcome != adaptive.Errored && !e.received.set {
		// The client never finished its request, so the wait was not the upstream's.
		return adaptive.Sample{}, false
	}
	finished := time.Unix(e.start.seconds, int64(e.start.nanos)).Add(end)
	return adaptive.Sample{Finished: finished, Latency: e.latency(end), Outcome: outcome}, true
}

func (e *logEntry) outcome() adaptive.Outcome {
	switch {
	case !e.answered.set && e.flags&timeoutFlags != 0:
		return adaptive.TimedOut
	// Envoy reports its own failures to a gRPC client with a status of 200.
	case e.code >= http.StatusInternalServerError || e.flags&failureFlags != 0:
		return adaptive.Errored
	case e.answered.set:
		return adaptive.Answered
	}
	return adaptive.Abandoned
}

// latency runs from the request's last byte where it can, so that a client
// cannot make the upstream look slow by uploading slowly.
func (e *logEntry) latency(end time.Duration) time.Duration {
	began := end
	switch {
	case e.lastSent.set && e.lastSent.duration() <= end:
		began = e.lastSent.duration()
	case e.firstSent.set:
		began = e.firstSent.duration()
	case e.flags&failureFlags == 0 && e.received.set:
		// It never left Envoy's queue, and the entry does not say when it joined it.
		began = e.received.duration()
	}
	// A header can be rewritten, so it is believed only within the request's life.
	if e.serviceTime <= end {
		return max(end-began, e.serviceTime)
	}
	return max(end-began, 0)
}
