package limiter

import (
	"slices"

	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// origin says where one of Verdict.Descriptors came from.
type origin struct {
	// sent is its place in the request.
	sent int32
	// derived is set if that is a raw descriptor, and done if one sent at a stream's end.
	derived, done bool
}

func begins(d *Descriptor, key string) bool { return len(d.Entries) > 0 && d.Entries[0].Key == key }

// derive sets Verdict.Descriptors, and notes the leases that the call gives back.
func (call *Call) derive() {
	v, sent := &call.Verdict, call.Request.Descriptors
	v.Descriptors, call.origins = sent, call.origins[:0]
	plain := v.Domain == nil || len(v.Domain.Sources()) == 0
	for i := range sent {
		if begins(&sent[i], source.ReleaseKey) {
			call.releases = appendReleases(call.releases, sent[i].Entries[0].Value)
			plain = false
		}
	}
	if plain {
		return
	}
	call.deriver.Reset()
	call.derived = call.derived[:0]
	for i := range sent {
		switch d := sent[i]; {
		case v.Domain == nil || begins(&d, source.ReleaseKey):
		case begins(&d, source.RequestKey):
			call.expand(d, int32(i))
		default:
			d.Entries = call.deriver.Normalize(v.Domain, d.Entries)
			call.derived, call.origins = append(call.derived, d), append(call.origins, origin{sent: int32(i)})
		}
	}
	if v.Oversized = v.Oversized || len(call.derived) > MaxDescriptors; v.Oversized {
		v.Refused, call.derived, call.origins = true, call.derived[:0], call.origins[:0]
	}
	v.Descriptors, call.reshaped = call.derived, true
}

func (call *Call) expand(raw Descriptor, sent int32) {
	v := &call.Verdict
	derived, err := call.deriver.Derive(v.Domain, raw.Entries, max(MaxDescriptors-len(call.derived), 0))
	if err != nil {
		v.Oversized = true
		return
	}
	for _, input := range derived.Missing {
		v.lacks(input)
	}
	for _, entries := range derived.Descriptors {
		raw.Entries = entries
		call.derived, call.origins = append(call.derived, raw), append(call.origins, origin{sent: sent, derived: true, done: derived.Done})
	}
}

func (v *Verdict) lacks(input string) {
	if !slices.Contains(v.Missing, input) {
		v.Missing = append(v.Missing, input)
	}
}

// price gives a check on a derived descriptor the cost that its limit names. It
// reports false if the limit has no part in this call.
func (call *Call) price(c *check) bool {
	from, cost := call.origins[c.part], c.rule.Cost
	afterwards := cost.Part == rules.FromResponseHeader
	switch {
	case from.done && !afterwards:
		return false
	case cost.Part == 0:
		return true
	case afterwards && !from.done:
		c.hits, c.owed = 0, false
		return true
	}
	hits, missing := call.deriver.Cost(call.Request.Descriptors[from.sent].Entries, cost)
	if missing != "" {
		call.Verdict.lacks(missing)
		return false
	}
	if c.hits, c.owed = hits, afterwards; !afterwards {
		c.hits = max(hits, 1)
	}
	return c.hits > 0
}

// summarize gives each descriptor that was sent the tightest status of those that came of it.
func (call *Call) summarize() {
	v := &call.Verdict
	for i, from := range call.origins {
		detail, status := &v.Details[i], &v.Statuses[from.sent]
		if detail.Kind > status.Kind || detail.Kind == Limited && !detail.Shadowed && (status.Shadowed || detail.tighter(status)) {
			*status = *detail
		}
	}
}
