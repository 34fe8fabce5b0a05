package stats

import (
	"strings"
	"sync/atomic"
	"time"
)

// warnEvery is the least time between warnings of one kind.
const warnEvery = 10 * time.Second

func (r *Recorder) recordUnknown(now time.Time, domain string) {
	r.unknown.find(r.unknown.hash(0, domain), func() *series {
		return &series{labels: Labels{Domain: Label(domain)}}
	}).fault(now)
	if r.unknownWarnings.due(now) {
		r.log.Warn("no rules for domain " + quoted(domain) + ": its calls are not limited")
	}
}

func (r *Recorder) recordMissing(now time.Time, domain string, inputs []string) {
	for _, input := range inputs {
		r.missing.find(r.missing.hash(r.missing.hash(0, domain), input), func() *series {
			return &series{labels: Labels{Domain: Label(domain), Input: Label(input)}}
		}).fault(now)
	}
	if r.missingWarnings.due(now) {
		r.log.Warn("the proxy does not send an input that the rules need, so some limits are skipped: "+
			"run `extauthz generate` again and apply its output", "domain", Label(domain), "input", Label(strings.Join(inputs, ",")))
	}
}

func (s *series) fault(now time.Time) {
	s.allowed.Add(1)
	s.lastFault.Store(now.Unix())
}

// A throttle spaces warnings out.
type throttle struct {
	next atomic.Int64 // Unix nanoseconds
}

func (t *throttle) due(now time.Time) bool {
	next, at := t.next.Load(), now.UnixNano()
	// A warning due much later means that the clock has stepped back.
	due := at >= next || next-at > int64(2*warnEvery)
	return due && t.next.CompareAndSwap(next, at+int64(warnEvery))
}
