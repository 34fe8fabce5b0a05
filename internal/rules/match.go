package rules

import (
	"cmp"
	"strings"
)

// Match returns the rule that the last entry reaches, or nil. That rule and
// its parents give one rule for each entry. It allocates nothing.
func (d *Domain) Match(entries []Entry) *Rule {
	var rule *Rule
	for _, entry := range entries {
		if rule = d.Child(rule, entry); rule == nil {
			return nil
		}
	}
	return rule
}

// Child returns the rule that an entry reaches beneath parent, or nil. A nil parent
// is the top level. An empty value is an absent one.
func (d *Domain) Child(parent *Rule, entry Entry) *Rule {
	if c := d.beneath(parent).byKey[entry.Key]; c != nil {
		return c.match(entry.Value)
	}
	return nil
}

// SourcesBeneath lists, in file order, the sources of the keys of parent's children.
// A nil parent is the top level. It allocates nothing.
func (d *Domain) SourcesBeneath(parent *Rule) []*Source { return d.beneath(parent).sources }

func (d *Domain) beneath(parent *Rule) *level {
	if parent == nil {
		return &d.top
	}
	return &parent.children
}

// A level holds sibling rules by their key.
type level struct {
	byKey   map[string]*choice
	sources []*Source
}

// A choice holds the siblings that have one key.
type choice struct {
	exact     map[string]*Rule // by the value as written, wildcards included
	regexes   map[string]*Rule // only to find duplicates
	networks  *networkIndex
	wildcards wildcardIndex // regexes too
	absent    *Rule
	anyValue  *Rule
	sourced   bool
}

// choiceOf returns the siblings that have a rule's key.
func choiceOf(rule *Rule) *choice { return ensure(&rule.Domain.beneath(rule.Parent).byKey, rule.Key) }

func (c *choice) match(value string) *Rule {
	if value == "" {
		if c.absent != nil {
			return c.absent
		}
		// Without a source, "*" takes an empty value, as in envoyproxy/ratelimit.
		if c.sourced && c.anyValue != nil {
			return c.anyValue
		}
	}
	if rule := c.exact[value]; rule != nil {
		return rule
	}
	if c.networks != nil {
		if rule := c.networks.longest(value); rule != nil {
			return rule
		}
	}
	if rule := c.wildcards.first(value); rule != nil {
		return rule
	}
	return c.anyValue
}

// add files a rule, unless a sibling matches in the same way: then it returns
// that sibling. Rules must come in the order of their Index.
func (c *choice) add(rule *Rule, regex *expression) (duplicate *Rule) {
	switch {
	case rule.Value != "":
		if duplicate = claim(&c.exact, rule.Value, rule); duplicate == nil && strings.Contains(rule.Value, wildcard) {
			c.wildcards.addWildcard(rule)
		}
	case regex != nil:
		if duplicate = claim(&c.regexes, rule.Regex, rule); duplicate == nil {
			c.wildcards.add(regex.prefix, regex.suffix, pattern{regex: regex.whole, rule: rule})
		}
	case rule.CIDR.IsValid():
		if c.networks == nil {
			c.networks = &networkIndex{}
		}
		duplicate = c.networks.add(rule)
	case rule.Absent:
		duplicate, c.absent = c.absent, cmp.Or(c.absent, rule)
	default:
		duplicate, c.anyValue = c.anyValue, cmp.Or(c.anyValue, rule)
	}
	return duplicate
}

// claim gives key to a rule, unless another has it: then it returns that one.
func claim[K comparable](m *map[K]*Rule, key K, rule *Rule) *Rule {
	if other := (*m)[key]; other != nil {
		return other
	}
	if *m == nil {
		*m = map[K]*Rule{}
	}
	(*m)[key] = rule
	return nil
}

// ensure returns the map's value for key, making the map and the value as needed.
func ensure[K comparable, V any](m *map[K]*V, key K) *V {
	if *m == nil {
		*m = map[K]*V{}
	}
	value := (*m)[key]
	if value == nil {
		value = new(V)
		(*m)[key] = value
	}
	return value
}
