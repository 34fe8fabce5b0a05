package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"extauthz/internal/explain"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Report is what would have happened. Its text is printable.
type Report struct {
	Domain string `json:"domain"`
	// From and To are the starts of the first and the last request.
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"`
	Requests int       `json:"requests"`
	Refused  int       `json:"refused"`
	// Delayed requests were admitted after a wait in a leaky bucket.
	Delayed int `json:"delayed"`
	// These count lines that are not among the Requests. Blank lines count nowhere.
	Unreadable int `json:"unreadable"`
	NotHTTP    int `json:"not_http"`
	OutOfOrder int `json:"out_of_order"`
	// Examples holds the first unreadable lines.
	Examples []BadLine `json:"unreadable_lines"`
	// Rules has those that a request met, and Clients the most refused. Both have the most refused first.
	Rules   []Rule    `json:"rules"`
	Clients []Client  `json:"clients"`
	Missing []Missing `json:"missing"`
	Notes   []string  `json:"notes"`
}

// BadLine is a line that could not be read.
type BadLine struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Rule is the totals of one rule. A request that two rules refuse counts for both.
type Rule struct {
	Rule     string `json:"rule"`
	Place    string `json:"place"`
	Requests int    `json:"requests"`
	Refused  int    `json:"refused"`
	// Shadowed requests would have been refused, were the rule not in shadow mode.
	Shadowed int `json:"shadowed"`
}

// Client is the refusals of one descriptor.
type Client struct {
	Descriptor string `json:"descriptor"`
	Rule       string `json:"rule"`
	Refused    int    `json:"refused"`
	Shadowed   int    `json:"shadowed"`
}

// Missing is an input that the rules needed and lines lacked. The limits that need it were skipped there.
type Missing struct {
	Input    string `json:"input"`
	Requests int    `json:"requests"`
}

func (p *player) report(last meter.Time, skipped Report) Report {
	r := p.totals
	r.Domain, r.Unreadable, r.NotHTTP = p.domain.Name, skipped.Unreadable, skipped.NotHTTP
	r.Examples = append([]BadLine{}, skipped.Examples...)
	r.Rules, r.Clients, r.Missing, r.Notes = []Rule{}, []Client{}, []Missing{}, p.notes()
	if r.Requests > 0 {
		r.From, r.To = time.Unix(0, int64(p.first)).UTC(), time.Unix(0, int64(last)).UTC()
	}
	path := func(rule *rules.Rule) string {
		if p.options.ShowSecrets {
			return rule.Path()
		}
		return rule.MaskedPath()
	}
	for i, counts := range p.byRule {
		if rule := p.set.Rules()[i]; counts.met.n > 0 {
			r.Rules = append(r.Rules, Rule{path(rule), rule.Place(), counts.met.n, counts.refused.n, counts.shadowed.n})
		}
	}
	slices.SortStableFunc(r.Rules, func(a, b Rule) int { return b.Refused + b.Shadowed - a.Refused - a.Shadowed })
	for _, c := range p.ranked()[:min(p.options.Top, len(p.clients))] {
		r.Clients = append(r.Clients, Client{explain.Format(c.entries), path(c.rule), c.refused, c.shadowed})
	}
	for i, count := range p.missing {
		if input := p.layout.slots[i].name; count.n > 0 {
			if i == durationSlot {
				input = "duration"
			}
			r.Missing = append(r.Missing, Missing{input, count.n})
		}
	}
	return r
}

func (p *player) notes() []string {
	notes := []string{}
	note := func(n int, format string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, english.Plural(n, "request", "")))
		}
	}
	note(p.totals.OutOfOrder, "left out %s too far out of order: sort the log by time, or raise --window")
	note(p.forwarded, "the log has no peer address for %s, so the last one in X-Forwarded-For stood in")
	note(p.oversized, "refused %s for yielding too many descriptors")
	if slices.ContainsFunc(p.set.Rules(), func(rule *rules.Rule) bool {
		return p.byRule[rule.Index].met.n > 0 && slices.ContainsFunc(rule.Limits, func(l rules.Limit) bool { return l.Adaptive != nil })
	}) {
		notes = append(notes, "adaptive limits were replayed at their full amount")
	}
	if p.forgot {
		notes = append(notes, fmt.Sprintf("over %d clients were refused, so a client's count may be too low; the rules' totals are exact", maxClients))
	}
	if stats := p.limiter.Table().Stats(); stats.Evicted+stats.Overflowed > 0 {
		notes = append(notes, "the counts passed 1 GiB, so some were dropped or shared, as on a full node")
	}
	return notes
}
