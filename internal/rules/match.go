package rules

import "strings"

// Match returns the rule that the last entry reaches, or nil. That rule and
// its parents give one rule for each entry. It allocates nothing.
func (d *Domain) Match(entries []Entry) *Rule {
	var rule *Rule
	siblings := d.top
	for _, entry := range entries {
		if rule = siblings.match(entry); rule == nil {
			return nil
		}
		siblings = rule.children
	}
	return rule
}

// A level holds sibling rules by their key.
type level map[string]*choice

// A choice holds the siblings that have one key.
type choice struct {
	exact     map[string]*Rule // by the value as written, wildcards included
	wildcards wildcardIndex
	anyValue  *Rule
}

func (l level) match(entry Entry) *Rule {
	c := l[entry.Key]
	if c == nil {
		return nil
	}
	if rule := c.exact[entry.Value]; rule != nil {
		return rule
	}
	if rule := c.wildcards.first(entry.Value); rule != nil {
		return rule
	}
	return c.anyValue
}

// add files a rule, unless a sibling has its key and value: then it returns
// that sibling. Rules must come in the order of their Index.
func (l *level) add(rule *Rule) (duplicate *Rule) {
	c := ensure(l, rule.Key)
	if rule.Value == "" {
		if c.anyValue != nil {
			return c.anyValue
		}
		c.anyValue = rule
		return nil
	}
	if other := c.exact[rule.Value]; other != nil {
		return other
	}
	if c.exact == nil {
		c.exact = map[string]*Rule{}
	}
	c.exact[rule.Value] = rule
	if strings.Contains(rule.Value, wildcard) {
		c.wildcards.add(rule)
	}
	return nil
}

// ensure returns the map's value for key, making the map and the value as needed.
func ensure[M ~map[string]*V, V any](m *M, key string) *V {
	if *m == nil {
		*m = M{}
	}
	value := (*m)[key]
	if value == nil {
		value = new(V)
		(*m)[key] = value
	}
	return value
}

// Child returns the rule that an entry reaches beneath parent, or nil. A nil parent
// is the top level. An empty value is an absent one.
func (d *Domain) Child(parent *Rule, entry Entry) *Rule { return d.beneath(parent).match(entry) }

// SourcesBeneath lists, in file order, the sources of the keys of parent's children.
// A nil parent is the top level. It allocates nothing.
func (d *Domain) SourcesBeneath(parent *Rule) []*Source {
	var list []*Source
	for _, source := range d.sources {
		if d.beneath(parent)[source.Key] != nil {
			list = append(list, source)
		}
	}
	return list
}

func (d *Domain) beneath(parent *Rule) level {
	if parent == nil {
		return d.top
	}
	return parent.children
}
