package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"extauthz/internal/adaptive"
	"extauthz/internal/explain"
	"extauthz/internal/rules"
	"extauthz/internal/stats"
)

const silent = "silent"

// overview adds a survey up, and puts in the names and values that this node knows.
func (s survey) overview(sources Sources, reveal bool) Overview {
	set := sources.Rules()
	return Overview{
		Time: s.at.UTC(), Cluster: sources.ClusterName, Nodes: s.nodes, Rules: s.rules(),
		Loads:   append([]adaptive.Status{}, sources.Governor.Status()...),
		Refused: s.refused(set, reveal), Unmatched: s.unmatched(set, reveal), Faults: clusterFaults(s.nodes, s.all),
	}
}

// ruleName gives the digest of a rule that only other nodes have.
func (s survey) ruleName(id string) string { return cmp.Or(s.own.rules[id].Rule, id) }

func (s survey) rules() []RuleView {
	rates := map[string]Rates{}
	for id, series := range s.own.rules {
		if len(series.Limits) > 0 {
			rates[id] = Rates{}
		}
	}
	for _, f := range s.all {
		for id, r := range f.Rules {
			rates[id] = rates[id].plus(r)
		}
	}
	ids := first(maxRules, slices.Collect(maps.Keys(rates)), func(a, b string) int {
		return cmp.Or(cmp.Compare(rates[b].sum(), rates[a].sum()),
			cmp.Compare(s.own.rules[a].Domain, s.own.rules[b].Domain), cmp.Compare(s.ruleName(a), s.ruleName(b)))
	})
	views := make([]RuleView, len(ids))
	for i, id := range ids {
		series := s.own.rules[id]
		views[i] = RuleView{Domain: series.Domain, Rule: s.ruleName(id), Limits: []string{}, Rates: rates[id]}
		for _, limit := range series.Limits[:min(len(series.Limits), maxLimitsShown)] {
			views[i].Limits = append(views[i].Limits, stats.Label(limit.Summary()))
		}
	}
	return views
}

func (s survey) refused(set *rules.Set, reveal bool) []ClientView {
	clients := map[string]ClientView{}
	for _, f := range s.all {
		for _, client := range f.Refused {
			sum := clients[client.ID]
			client.Rule, client.Entries, client.Refusals = s.ruleName(client.Rule), []EntryView{}, client.Refusals+sum.Refusals
			if sum.Last.After(client.Last) {
				client.Last = sum.Last
			}
			clients[client.ID] = client
		}
	}
	for i, sample := range s.own.refused {
		client := clients[s.own.Refused[i].ID]
		client.Entries = entryViews(set, sample, reveal)
		clients[client.ID] = client
	}
	return first(maxRefused, slices.Collect(maps.Values(clients)), func(a, b ClientView) int {
		return cmp.Or(cmp.Compare(b.Refusals, a.Refusals), cmp.Compare(a.ID, b.ID))
	})
}

func (s survey) unmatched(set *rules.Set, reveal bool) []UnmatchedView {
	kinds := map[string]UnmatchedView{}
	for node, f := range s.all {
		for i, view := range f.Unmatched {
			kind := view.kind()
			if sum, seen := kinds[kind]; seen {
				sum.Count += view.Count
				view = sum
			} else if node == 0 {
				sample := s.own.unmatched[i]
				view.Entries = entryViews(set, sample, reveal)
				view.Reason = cmp.Or(explain.Why(set, sample.Domain, sample.Entries), "its rule has changed since, or another rule of the call replaced its limit")
			} else {
				view.Reason = fmt.Sprintf("values stay on the node that saw them: ask %s for an example and the reason", f.Node.ID)
			}
			kinds[kind] = view
		}
	}
	return first(maxUnmatched, slices.Collect(maps.Values(kinds)), func(a, b UnmatchedView) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.kind(), b.kind()))
	})
}

func (v UnmatchedView) kind() string {
	parts := []string{v.Domain}
	for _, entry := range v.Entries {
		parts = append(parts, entry.Key)
	}
	return strings.Join(parts, "\n")
}

// entryViews masks every value but a path template, which is the rules' own text.
func entryViews(set *rules.Set, sample stats.Sample, reveal bool) []EntryView {
	views, domain := make([]EntryView, len(sample.Entries)), set.Domain(sample.Domain)
	for i, entry := range sample.Entries {
		views[i] = EntryView{Key: stats.Label(entry.Key), Value: stats.Label(entry.Value)}
		if !reveal && entry.Value != "" && !isTemplate(domain, entry) {
			views[i].Value, views[i].Masked = rules.Mask(entry.Value), true
		}
	}
	return views
}

func isTemplate(domain *rules.Domain, entry rules.Entry) bool {
	if domain == nil {
		return false
	}
	source := domain.Source(entry.Key)
	return source != nil && slices.Contains(source.Templates, entry.Value)
}

// first returns the first n of a list once sorted, and never nil.
func first[T any](n int, list []T, compare func(a, b T) int) []T {
	slices.SortFunc(list, compare)
	return append([]T{}, list[:min(n, len(list))]...)
}
