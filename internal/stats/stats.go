// Package stats counts what each rule decides.
//
// Callers choose domains, keys and values, and a file may hold a million rules,
// so every kind of series has a bound. Past it nothing is lost from the totals,
// but they no longer say whose they are: they go to one overflow series.
package stats

import (
	"hash/maphash"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"extauthz/internal/limiter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// The most series of each kind, besides its overflow series.
const (
	MaxRules          = 2000
	MaxDescriptors    = 2000
	MaxOverrides      = 100
	MaxUnknownDomains = 100
	MaxMissingInputs  = 100
)

// Overflow stands in for the labels of whatever found no room.
const Overflow = "(overflow)"

// Labels name a series. Each is short, printable UTF-8, and empty where it does not apply.
type Labels struct{ Domain, Rule, Descriptor, Input string }

// Counts counts descriptors by what their own limits said, whatever became of the call.
type Counts struct {
	// Allowed had room, and Refused had none. Shadowed had none but refused
	// nothing, because of shadow mode or because another quota stood in.
	Allowed, Refused, Shadowed uint64
	// NearLimit counts the allowed that left less than a fifth of the limit.
	NearLimit uint64
	// Hits is what all of them asked to spend.
	Hits uint64
}

// Series is a snapshot of one series.
type Series struct {
	Labels
	Counts
	// Limits is set for a rule, and must not be changed.
	Limits []rules.Limit
	// Last is when an unknown domain or a missing input was last met, to the second.
	Last time.Time
}

// Snapshot is all that a Recorder has counted. Within a list, labels are unique.
type Snapshot struct {
	// Rules has the rules, and the sequences of keys that came with an override.
	Rules []Series
	// Descriptors splits the rules that ask for it by their callers' values.
	Descriptors []Series
	// UnknownDomains counts calls, as Allowed.
	UnknownDomains []Series
	// MissingInputs counts, as Allowed, the calls whose proxy does not send an input.
	MissingInputs []Series
	// Queued counts the calls that a leaky bucket delayed, by DelaySeconds in all.
	Queued       uint64
	DelaySeconds float64
	// Unmatched counts the descriptors of known domains that met no limit.
	Unmatched uint64
	// BadOverrides counts the calls with an override that was ignored.
	BadOverrides uint64
}

// Recorder counts decided calls. It is safe for concurrent use.
type Recorder struct {
	log *slog.Logger

	rules                                    ruleTable
	descriptors, overrides, unknown, missing pool
	unmatched, badOverrides                  atomic.Uint64
	// In nanoseconds, the delays of a full queue would wrap round within months.
	queued, delayMicros              atomic.Uint64
	unknownWarnings, missingWarnings throttle

	seed            maphash.Seed
	refused, strays top
}

// New returns a Recorder for calls that set decides.
func New(set *rules.Set, log *slog.Logger) *Recorder {
	r := &Recorder{log: log, seed: maphash.MakeSeed()}
	r.rules.overflow.labels = Labels{Rule: Overflow}
	r.descriptors.init(MaxDescriptors, Labels{Descriptor: Overflow})
	r.overrides.init(MaxOverrides, Labels{Rule: overridePrefix + Overflow})
	r.unknown.init(MaxUnknownDomains, Labels{Domain: Overflow})
	r.missing.init(MaxMissingInputs, Labels{Domain: Overflow, Input: Overflow})
	r.SetRules(set)
	return r
}

// SetRules must be called before set decides a call. A rule with the same
// domain and path keeps its counts, and those of rules that have gone are dropped.
func (r *Recorder) SetRules(set *rules.Set) {
	if index := r.rules.index.Load(); index != nil && index.set == set {
		return
	}
	kept := r.rules.replace(set)
	r.descriptors.retain(func(s *series) bool {
		rule := kept[Labels{Domain: s.labels.Domain, Rule: s.labels.Rule}]
		return rule != nil && disclosure(rule) == s.disclosure
	})
}

// Record counts a call that has its verdict, and keeps no reference to it. It
// allocates only for a new series, or for a longer example than a slot has held.
func (r *Recorder) Record(now time.Time, call *limiter.Call) {
	v := &call.Verdict
	if v.Domain == nil {
		r.recordUnknown(now, call.Request.Domain)
		return
	}
	if v.BadOverride {
		r.badOverrides.Add(1)
	}
	if len(v.Missing) > 0 {
		r.recordMissing(now, v.Domain.Name, v.Missing)
	}
	if v.Delay > 0 && !v.Refused {
		r.queued.Add(1)
		r.delayMicros.Add(uint64(v.Delay.Round(time.Microsecond).Microseconds()))
	}
	// A request has had its decisions by the time its stream ends.
	done := slices.ContainsFunc(call.Request.Descriptors, func(d limiter.Descriptor) bool { return source.IsDone(d.Entries) })
	for i := range v.Details {
		status, entries := &v.Details[i], v.Descriptors[i].Entries
		var s *series
		switch {
		case status.Kind == limiter.Unmatched:
			if !done {
				r.recordUnmatched(now, v.Domain, entries)
			}
			continue
		case status.Rule == nil:
			s = r.overrideSeries(v.Domain, entries)
		default:
			s = r.rules.find(v.Rules, status.Rule)
			if showsValues(status.Rule) {
				r.descriptorSeries(s, status.Rule, entries).add(status, v.Refused, done)
			}
		}
		s.add(status, v.Refused, done)
		if status.Over && v.Refused && !done {
			r.recordRefused(now, call, i, s)
		}
	}
}

// Snapshot returns the counts. It also drops the series named by callers that
// it has seen unchanged for an hour, which makes room for others.
func (r *Recorder) Snapshot(now time.Time) Snapshot {
	return Snapshot{
		Rules:          append(r.rules.snapshot(), r.overrides.snapshot(now)...),
		Descriptors:    r.descriptors.snapshot(now),
		UnknownDomains: r.unknown.snapshot(now),
		MissingInputs:  r.missing.snapshot(now),
		Queued:         r.queued.Load(),
		DelaySeconds:   float64(r.delayMicros.Load()) / 1e6,
		Unmatched:      r.unmatched.Load(),
		BadOverrides:   r.badOverrides.Load(),
	}
}

// A series is the live form of a Series.
type series struct {
	allowed, refused, shadowed, nearLimit, hits atomic.Uint64
	lastFault                                   atomic.Int64 // Unix seconds

	labels Labels
	// disclosure is that of the rule whose values the labels show.
	disclosure string
	// A pool notes what it last saw, and since when.
	seen      Counts
	seenSince time.Time
}

func (s *series) add(status *limiter.Status, callRefused, done bool) {
	// Unclamped, one caller could wrap the counter round.
	s.hits.Add(min(status.Hits, math.MaxUint32))
	switch {
	case done:
	case status.Over && callRefused:
		s.refused.Add(1)
	case status.Over || status.Shadowed:
		s.shadowed.Add(1)
	default:
		s.allowed.Add(1)
		if status.Hits > 0 && !status.Paced && nearLimit(status) {
			s.nearLimit.Add(1)
		}
	}
}

func nearLimit(status *limiter.Status) bool {
	capacity := status.Amount
	if status.Rule != nil {
		for i := range status.Rule.Limits {
			if limit := &status.Rule.Limits[i].Limit; limit.Amount == status.Amount && limit.Period == status.Period {
				capacity = limit.Capacity()
			}
		}
	}
	return capacity > 0 && status.Remaining <= (capacity-1)/5
}

func (s *series) snapshot() Series {
	return Series{
		Labels: s.labels, Last: time.Unix(s.lastFault.Load(), 0),
		Allowed: s.allowed.Load(), Refused: s.refused.Load(), Shadowed: s.shadowed.Load(),
		NearLimit: s.nearLimit.Load(), Hits: s.hits.Load(),
	}
}
