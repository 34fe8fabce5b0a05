package replay

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"extauthz/internal/explain"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

const (
	// maxClients bounds the refused clients that are counted apart.
	maxClients = 100_000
	// maxShown bounds the bytes of one value in a report.
	maxShown = 200
)

// A tally adds up verdicts in bounded memory.
type tally struct {
	set     *rules.Set
	domain  *rules.Domain
	options Options
	totals  Report
	first   meter.Time

	byRule  []ruleCounts // by Index
	missing []once       // by slot
	clients map[uint64]*client
	seed    maphash.Seed
	// forgot is set once clients have been dropped to make room.
	forgot               bool
	forwarded, oversized int
}

// once counts requests, however many of their descriptors ask it to.
type once struct{ n, line int }

func (o *once) add(r *request) {
	if o.line != r.line {
		o.n, o.line = o.n+1, r.line
	}
}

type ruleCounts struct{ met, refused, shadowed once }

type client struct {
	rule              *rules.Rule
	entries           []rules.Entry
	refused, shadowed int
	line              int
}

func newTally(set *rules.Set, domain *rules.Domain, options Options, slots int) tally {
	return tally{
		set: set, domain: domain, options: options, seed: maphash.MakeSeed(), clients: map[uint64]*client{},
		byRule: make([]ruleCounts, len(set.Rules())), missing: make([]once, slots),
	}
}

func (t *tally) lack(slot int, r *request) { t.missing[slot].add(r) }

func (t *tally) record(r *request, v *limiter.Verdict) {
	t.first = cmp.Or(t.first, r.start)
	t.totals.Requests++
	if r.forwarded {
		t.forwarded++
	}
	if v.Oversized {
		t.oversized++
	}
	if v.Refused {
		t.totals.Refused++
	} else if v.Delay > 0 {
		t.totals.Delayed++
	}
	for i := range v.Details {
		status := &v.Details[i]
		if status.Kind == limiter.Unmatched {
			continue
		}
		counts := &t.byRule[status.Rule.Index]
		switch counts.met.add(r); {
		case status.Shadowed:
			counts.shadowed.add(r)
			t.client(r, status.Rule, v.Descriptors[i].Entries).shadowed++
		case status.Over && v.Refused:
			counts.refused.add(r)
			t.client(r, status.Rule, v.Descriptors[i].Entries).refused++
		}
	}
}

func (t *tally) client(r *request, rule *rules.Rule, entries []rules.Entry) *client {
	hash := uint64(rule.Index)
	for _, entry := range entries {
		hash = maphash.Comparable(t.seed, [2]uint64{hash, maphash.String(t.seed, entry.Value)})
	}
	c := t.clients[hash]
	if c != nil {
		return c
	}
	if len(t.clients) == maxClients {
		median := t.ranked()[maxClients/2]
		maps.DeleteFunc(t.clients, func(_ uint64, c *client) bool { return c.compare(median) >= 0 })
		t.forgot = true
	}
	c = &client{rule: rule, entries: slices.Clone(entries), line: r.line}
	for i := range c.entries {
		switch entry := &c.entries[i]; {
		case entry.Value != "" && t.domain.Secret(entry.Key) && !t.options.ShowSecrets:
			entry.Value = rules.Mask(entry.Value)
		case len(entry.Value) > maxShown:
			entry.Value = entry.Value[:maxShown] + "..." + rules.Mask(entry.Value)
		default:
			entry.Value = strings.Clone(entry.Value)
		}
	}
	t.clients[hash] = c
	return c
}

// compare puts the most refused first, and then those that were refused first.
func (c *client) compare(other *client) int {
	if order := cmp.Or(other.refused+other.shadowed-c.refused-c.shadowed, c.line-other.line, c.rule.Index-other.rule.Index); order != 0 {
		return order
	}
	return strings.Compare(explain.Format(c.entries), explain.Format(other.entries))
}

func (t *tally) ranked() []*client {
	return slices.SortedFunc(maps.Values(t.clients), (*client).compare)
}
