package rules

import (
	"fmt"
	"slices"
	"strings"
)

// Describe returns one line for each limit, sorted.
func (s *Set) Describe() string {
	var lines []string
	for _, rule := range s.rules {
		if rule.Unlimited {
			lines = append(lines, rule.describe("unlimited", rule.Names, rule.Replaces))
		}
		for _, limit := range rule.Limits {
			lines = append(lines, rule.describe(limit.describe(), []string{limit.Name}, limit.Replaces))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (l Limit) describe() string {
	text := fmt.Sprintf("%d per %s, %s", l.Amount, l.Period, l.Algorithm)
	if l.ChargeBefore {
		text += ", charge before"
	}
	return text
}

func (r *Rule) describe(limit string, names, replaces []string) string {
	facts := []string{limit}
	for _, name := range names {
		if name != "" {
			facts = append(facts, fmt.Sprintf("name %q", name))
		}
	}
	for _, name := range replaces {
		facts = append(facts, fmt.Sprintf("replaces %q", name))
	}
	if r.Shared {
		facts = append(facts, "share_threshold")
	}
	if r.Shadow {
		facts = append(facts, "shadow_mode")
	}
	if r.Quota {
		facts = append(facts, "quota_mode")
	}
	return fmt.Sprintf("%s: %s: %s\n", quoteIfNeeded(r.Domain.Name, ":"), r.Path(), strings.Join(facts, ", "))
}
