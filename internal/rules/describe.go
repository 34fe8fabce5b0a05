package rules

import (
	"fmt"
	"slices"
	"strings"
)

// Describe returns one line for each limit, sorted, and then one for each signal of a load.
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
	for _, load := range s.loads {
		for _, signal := range load.describe() {
			lines = append(lines, fmt.Sprintf("load %s: %s\n", load.Name, signal))
		}
	}
	return strings.Join(lines, "")
}

func (l Limit) describe() string {
	text := fmt.Sprintf("%d per %s, %s", l.Amount, l.Period, l.Algorithm)
	if l.Burst > 0 {
		text += fmt.Sprintf(", burst %d", l.Burst)
	}
	if a := l.Adaptive; a != nil {
		text += fmt.Sprintf(", adaptive to %s, priority %s", a.Load.Name, a.Priority)
		if a.Floor > 0 {
			text += ", floor " + percent(a.Floor)
		}
	}
	if l.ChargeBefore {
		text += ", charge before"
	}
	return text
}

func (l *Load) describe() (signals []string) {
	if l.Capacity > 0 {
		signals = append(signals, fmt.Sprintf("%s: target %d", CapacitySignal, l.Capacity))
	}
	if l.LatencyP95 > 0 {
		signals = append(signals, fmt.Sprintf("%s: target %s, cluster %q", LatencySignal, l.LatencyP95, l.Cluster))
	}
	if l.ErrorRate > 0 {
		signals = append(signals, fmt.Sprintf("%s: target %s, cluster %q", ErrorSignal, percent(l.ErrorRate), l.Cluster))
	}
	for _, gauge := range l.Gauges {
		source := "pushed"
		if q := gauge.Query; q != nil {
			source = fmt.Sprintf("query %q at %s every %s", q.Text, q.Server(), q.Interval)
		}
		signals = append(signals, fmt.Sprintf("%s: target %.10g, %s", gauge.Name, gauge.Target, source))
	}
	return signals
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
