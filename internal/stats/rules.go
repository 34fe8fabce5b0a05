package stats

import (
	"sync"
	"sync/atomic"

	"extauthz/internal/rules"
)

// A ruleTable gives each rule a series. When they do not all fit, the first
// to be met by a call get one.
type ruleTable struct {
	index    atomic.Pointer[ruleIndex]
	overflow series

	mu    sync.Mutex
	named map[Labels]namedRule
}

type namedRule struct {
	rule   *rules.Rule
	series *series
}

// A ruleIndex remembers, by Rule.Index, where one set's rules are counted.
type ruleIndex struct {
	set    *rules.Set
	series []atomic.Pointer[series]
}

func ruleLabels(rule *rules.Rule) Labels {
	return Labels{Domain: Label(rule.Domain.Name), Rule: Label(rule.Path())}
}

func (t *ruleTable) find(set *rules.Set, rule *rules.Rule) *series {
	if index := t.index.Load(); index.set == set {
		if s := index.series[rule.Index].Load(); s != nil {
			return s
		}
	}
	labels := ruleLabels(rule)
	t.mu.Lock()
	defer t.mu.Unlock()
	// A call that straddles a reload must not bring back a rule that has gone.
	index := t.index.Load()
	current := index.set == set
	s := t.named[labels].series
	switch {
	case s != nil:
	case current && len(t.named) < MaxRules:
		s = &series{labels: labels}
		t.named[labels] = namedRule{rule, s}
	default:
		s = &t.overflow
	}
	if current {
		index.series[rule.Index].Store(s)
	}
	return s
}

// replace moves to a new set, and returns its rules that can be counted.
func (t *ruleTable) replace(set *rules.Set) map[Labels]*rules.Rule {
	// Naming every rule is the slow part, so calls must not wait for it.
	counted := map[Labels]*rules.Rule{}
	for _, rule := range set.Rules() {
		if len(rule.Limits) > 0 || rule.Unlimited {
			counted[ruleLabels(rule)] = rule
		}
	}
	index := &ruleIndex{set, make([]atomic.Pointer[series], len(set.Rules()))}
	named := map[Labels]namedRule{}
	keep := func(rule *rules.Rule, s *series) {
		named[s.labels] = namedRule{rule, s}
		index.series[rule.Index].Store(s)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if len(counted) <= MaxRules {
		// Starting at zero lets rate() see a rule's first call.
		for labels, rule := range counted {
			keep(rule, &series{labels: labels})
		}
	}
	for labels, before := range t.named {
		if rule := counted[labels]; rule != nil {
			keep(rule, before.series)
		}
	}
	t.named = named
	t.index.Store(index)
	return counted
}

func (t *ruleTable) snapshot() []Series {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]Series, 0, len(t.named)+1)
	for _, named := range t.named {
		s := named.series.snapshot()
		s.Limits = named.rule.Limits
		all = append(all, s)
	}
	if s := t.overflow.snapshot(); s.Counts != (Counts{}) {
		all = append(all, s)
	}
	return all
}
