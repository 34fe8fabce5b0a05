// Package explain says which rules a call meets, and why, with the real matcher.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Query is a call to explain: descriptors, or else an HTTP request.
type Query struct {
	// Domain may be empty where only one could be meant.
	Domain string `json:"domain"`
	// Descriptors are each written k=v[,k=v]...
	Descriptors []string `json:"descriptors,omitempty"`
	// Request is written "GET /path", and each of Headers "name: value".
	Request string   `json:"request,omitempty"`
	Headers []string `json:"headers,omitempty"`
	// Peer is the request's remote address, and each of Claims is written name=value.
	Peer   string   `json:"peer,omitempty"`
	Claims []string `json:"claims,omitempty"`
}

// Report is the answer to a Query. Its text is printable.
type Report struct {
	Domain  string   `json:"domain"`
	Results []Result `json:"results"`
	// Notes says what holds for the whole call, such as an input that it lacks.
	Notes []string `json:"notes"`
}

// Result is what one descriptor met, once derived and normalised.
type Result struct {
	Descriptor string `json:"descriptor"`
	// Rule and Place (file:line) are empty if it met none.
	Rule  string `json:"rule"`
	Place string `json:"place"`
	// Limits describes each limit that applies, overrides and groups taken into account.
	Limits []string `json:"limits"`
	// Reason is empty if there are limits. Otherwise it says where matching stopped,
	// and what came closest.
	Reason string `json:"reason"`
}

// Explain counts nothing. Its errors say what is wrong with the query.
func Explain(set *rules.Set, query Query) (Report, error) {
	call, notes, err := query.Call(set)
	if err != nil {
		return Report{}, err
	}
	table := counter.New(counter.Options{})
	limiter.New(table, set, limiter.Options{}).Prepare(meter.Time(time.Now().UnixNano()), call)
	v := &call.Verdict
	report := Report{Domain: quote(call.Request.Domain, ""), Results: []Result{}, Notes: append([]string{}, notes...)}
	if v.Oversized {
		report.Notes = append(report.Notes, fmt.Sprintf("the call is refused: it yields more than %d descriptors", limiter.MaxDescriptors))
		return report, nil
	}
	for i := range v.Descriptors {
		report.Results = append(report.Results, describe(call, i))
	}
	if query.Request != "" {
		for _, entries := range deadEnds(v.Domain, call.Request.Descriptors[0].Entries) {
			result := met(v.Domain.Match(entries), entries)
			result.Reason = Why(set, v.Domain.Name, entries)
			report.Results = append(report.Results, result)
		}
	}
	return report, nil
}

// met begins the result of a descriptor that met a rule, or nil.
func met(rule *rules.Rule, entries []rules.Entry) Result {
	result := Result{Descriptor: Format(entries), Limits: []string{}}
	if rule != nil {
		result.Rule, result.Place = rule.MaskedPath(entries...), rule.Place()
	}
	return result
}

// describe gives the result of one of a prepared call's descriptors.
func describe(call *limiter.Call, i int) Result {
	v := &call.Verdict
	entries, rule := v.Descriptors[i].Entries, v.Details[i].Rule
	result := met(rule, entries)
	if v.Details[i].Kind == limiter.Unlimited {
		result.Limits = append(result.Limits, "unlimited")
	}
	for _, limit := range call.Counts(i) {
		result.Limits = append(result.Limits, describeLimit(rule, limit, entries))
	}
	if len(result.Limits) == 0 {
		result.Reason = cmp.Or(Why(v.Rules, call.Request.Domain, entries), replaced(v, rule))
	}
	return result
}

func describeLimit(rule *rules.Rule, limit rules.Limit, entries []rules.Entry) string {
	text := limit.Summary()
	if !slices.ContainsFunc(rule.Limits, func(l rules.Limit) bool { return l.Limit == limit.Limit }) {
		text += ", by an override"
	}
	for i, level := len(entries)-1, rule; level != nil; i, level = i-1, level.Parent {
		if group := rule.Domain.Group(entries[i]); level.Shared {
			text += fmt.Sprintf(", one count for every %q that matches", level.Key)
		} else if group != "" && !limit.PerMember {
			text += fmt.Sprintf(", counted as group %q", group)
		}
	}
	if rule.Shadow {
		text += ", shadow_mode (refuses nothing)"
	}
	if rule.Quota {
		text += ", quota_mode"
	}
	return text
}

// replaced names the rule of the call that cancels the limits of another.
func replaced(v *limiter.Verdict, rule *rules.Rule) string {
	if rule == nil {
		return ""
	}
	names := slices.Clone(rule.Names)
	for _, limit := range rule.Limits {
		names = append(names, limit.Name)
	}
	for i, detail := range v.Details {
		if other := detail.Rule; other != nil {
			cancels := slices.Clone(other.Replaces)
			for _, limit := range other.Limits {
				cancels = append(cancels, limit.Replaces...)
			}
			if at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(cancels, name) }); at >= 0 {
				return fmt.Sprintf("limit %q is replaced by %s, which descriptor %d meets", names[at], name(other), i+1)
			}
		}
	}
	return "its limits take their cost from an input that the call lacks"
}
