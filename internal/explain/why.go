package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"extauthz/internal/rules"
)

const (
	// maxListed bounds the options in a reason.
	maxListed = 8
	// maxSteps bounds a search through the rules.
	maxSteps = 4096
)

// Why says where matching of a descriptor stops and what comes closest, without
// quoting its values. It is empty if the descriptor meets a limit.
func Why(set *rules.Set, domain string, entries []rules.Entry) string {
	d := set.Domain(domain)
	if d == nil {
		return unknownDomain(set, domain)
	}
	if len(entries) == 0 {
		return "the descriptor has no entries"
	}
	rule, depth := descend(d, nil, entries)
	var reason string
	switch keys := d.KeysBeneath(rule); {
	case depth < len(entries):
		reason = fmt.Sprintf("matching stops at level %d: %s", depth+1, stop(d, rule, keys, entries[depth]))
	case limits(rule):
		return ""
	case len(keys) > 0:
		reason = fmt.Sprintf("the descriptor is too short: %s has no limit of its own, and level %d wants key %s",
			name(rule), depth+1, oneOf(quoted(keys)))
	default:
		reason = name(rule) + " has no limit"
	}
	if hint := closest(set, d, rule, depth, entries); hint != "" {
		reason += "; " + hint
	}
	return reason
}

// descend returns the last rule that entries reach from parent, and how many of them matched.
func descend(d *rules.Domain, parent *rules.Rule, entries []rules.Entry) (*rules.Rule, int) {
	for i, entry := range entries {
		child := d.Child(parent, entry)
		if child == nil {
			return parent, i
		}
		parent = child
	}
	return parent, len(entries)
}

func limits(rule *rules.Rule) bool { return rule != nil && (len(rule.Limits) > 0 || rule.Unlimited) }

func name(rule *rules.Rule) string {
	return fmt.Sprintf("rule %s (%s)", rule.MaskedPath(), rule.Place())
}

func unknownDomain(set *rules.Set, domain string) string {
	return fmt.Sprintf("the rules have no domain %s: %s", clipped(domain), suggest(domain, domainNames(set.Domains())))
}

func domainNames(domains []*rules.Domain) (names []string) {
	for _, d := range domains {
		names = append(names, d.Name)
	}
	return names
}

// stop says why an entry meets no child of parent, whose children have these keys.
func stop(d *rules.Domain, parent *rules.Rule, keys []string, entry rules.Entry) string {
	where := "at the top"
	if parent != nil {
		where = "beneath " + name(parent)
	}
	switch {
	case len(keys) == 0 && parent == nil:
		return "the domain has no rules"
	case len(keys) == 0:
		return "the descriptor is too long: there is nothing " + where
	case !slices.Contains(keys, entry.Key):
		return fmt.Sprintf("no rule %s has key %s: %s", where, clipped(entry.Key), suggest(entry.Key, keys))
	}
	return fmt.Sprintf("no rule %s takes this value of %q: %s", where, entry.Key, suggestValue(d, d.Children(parent, entry.Key), entry))
}

func suggest(text string, options []string) string {
	switch i := rules.Nearest(text, options); {
	case len(options) == 0:
		return "there are none"
	case i < 0:
		return "want " + oneOf(quoted(options))
	case strings.EqualFold(text, options[i]):
		return fmt.Sprintf("%q differs only in letter case", options[i])
	default:
		return fmt.Sprintf("did you mean %q?", options[i])
	}
}

func suggestValue(d *rules.Domain, siblings []*rules.Rule, entry rules.Entry) string {
	secret, hidden := d.Secret(entry.Key), 0
	var values, wanted []string
	for _, rule := range siblings {
		switch {
		case rule.Absent:
			wanted = append(wanted, "no value")
		case rule.CIDR.IsValid():
			wanted = append(wanted, "an address in "+rule.CIDR.String())
		case secret && rule.Value != "" && strings.EqualFold(rule.Value, entry.Value):
			return fmt.Sprintf("the secret value at %s differs only in letter case", rule.Place())
		case secret: // to say that a guess is near would give the value away
			hidden++
		case rule.Regex != "":
			wanted = append(wanted, "a match of "+strconv.Quote(rule.Regex))
		default:
			values, wanted = append(values, rule.Value), append(wanted, strconv.Quote(rule.Value))
		}
	}
	if rules.Nearest(entry.Value, values) >= 0 {
		return suggest(entry.Value, values)
	}
	if hidden > 0 {
		wanted = append(wanted, fmt.Sprintf("a secret value (the rules have %d)", hidden))
	}
	return "want " + oneOf(wanted)
}

// closest names a limit that the entries nearly meet. They matched for depth levels, up to last.
func closest(set *rules.Set, d *rules.Domain, last *rules.Rule, depth int, entries []rules.Entry) string {
	for level, i := last, depth; level != nil; level, i = level.Parent, i-1 {
		if sibling := level.Hides(); sibling != nil {
			if rule, n := descend(d, sibling, entries[i:]); i+n == len(entries) && limits(rule) {
				return fmt.Sprintf("%s hides %s, since matching never goes back", name(level), name(rule))
			}
		}
	}
	steps := maxSteps
	if rule := reorder(d, nil, slices.Clone(entries), &steps); rule != nil {
		return "in another order, the same entries meet " + name(rule)
	}
	if limits(last) {
		return fmt.Sprintf("without its last %s it meets that rule's limit", english.Plural(len(entries)-depth, "entry", "entries"))
	}
	for _, other := range set.Domains() {
		if rule := other.Match(entries); limits(rule) {
			return fmt.Sprintf("in domain %q it meets %s", other.Name, name(rule))
		}
	}
	return ""
}

// reorder finds a limit beneath parent that the entries meet in some order.
func reorder(d *rules.Domain, parent *rules.Rule, entries []rules.Entry, steps *int) *rules.Rule {
	if len(entries) == 0 && limits(parent) {
		return parent
	}
	for i := 0; i < len(entries) && *steps > 0; i++ {
		*steps--
		if child := d.Child(parent, entries[i]); child != nil {
			if rule := reorder(d, child, slices.Concat(entries[:i], entries[i+1:]), steps); rule != nil {
				return rule
			}
		}
	}
	return nil
}

func quoted(texts []string) []string {
	list := make([]string, len(texts))
	for i, text := range texts {
		list[i] = strconv.Quote(text)
	}
	return list
}

// clipped quotes the start of a caller's text.
func clipped(text string) string { return fmt.Sprintf("%.80q", text) }

func oneOf(options []string) string {
	if more := len(options) - maxListed; more > 0 {
		options = append(options[:maxListed:maxListed], fmt.Sprintf("%d more", more))
	}
	return english.WordSeries(options, "or")
}
