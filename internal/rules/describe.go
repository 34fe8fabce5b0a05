package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"extauthz/internal/meter"
)

// Describe returns one line for each limit, sorted, and then one for each source, group
// and signal of a load. It leaves out the members and override values of secret keys.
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
	for _, domain := range s.domains {
		name := quoteIfNeeded(domain.Name, ":")
		for _, source := range domain.sources {
			lines = append(lines, fmt.Sprintf("source %s: %s: %s\n", name, quoteIfNeeded(source.Key, ":"), source.describe()))
		}
		for _, g := range domain.groupList {
			lines = append(lines, fmt.Sprintf("group %s: %s: %q: %s\n", name, quoteIfNeeded(g.key, ":"), g.name, g.describe(domain)))
		}
	}
	for _, load := range s.loads {
		for _, signal := range load.describe() {
			lines = append(lines, fmt.Sprintf("load %s: %s\n", load.Name, signal))
		}
	}
	return strings.Join(lines, "")
}

func (l Limit) describe() string {
	text := fmt.Sprintf("%d per %s, %s", l.Amount, l.Period, l.Algorithm)
	if l.Algorithm == meter.Concurrent {
		text = fmt.Sprintf("%d concurrent, lease %s", l.Amount, l.Period.Duration())
	}
	if l.MaxDelay > 0 {
		text += fmt.Sprintf(", max_delay %s", l.MaxDelay)
	}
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
	if l.Cost.Part != 0 {
		text += ", cost from " + l.Cost.String()
	}
	if l.CountDenied {
		text += ", count_denied"
	}
	if l.PerMember {
		text += ", per_member"
	}
	if l.Forbids {
		text += ", status 403"
	}
	if l.overrides != nil {
		text += l.overrides.describe()
	}
	return text
}

func (list *overrides) describe() string {
	var text strings.Builder
	for _, o := range list.all {
		fmt.Fprintf(&text, ", %d for %s ", o.amount, quoteIfNeeded(o.target.Key, ", "))
		switch {
		case o.isGroup:
			fmt.Fprintf(&text, "group %q", o.target.Value)
		case list.rule.Domain.Secret(o.target.Key):
			text.WriteString("(secret)")
		default:
			fmt.Fprintf(&text, "%q", o.target.Value)
		}
		if o.until != forGood {
			text.WriteString(" until " + time.Unix(0, int64(o.until)).UTC().Format(time.RFC3339))
		}
	}
	return text.String()
}

func (s *Source) describe() string {
	text := fmt.Sprintf("from %s", s.Origin)
	if len(s.Templates) > 0 {
		text += fmt.Sprintf(", templates %q", s.Templates)
	}
	if s.TrustedHops > 0 {
		text += fmt.Sprintf(", trusted_hops %d", s.TrustedHops)
	}
	if s.Lowercase {
		text += ", lowercase"
	}
	return text
}

func (g *group) describe(domain *Domain) string {
	if domain.Secret(g.key) {
		return fmt.Sprintf("%d secret", len(g.members))
	}
	values := make([]string, len(g.members))
	for i, m := range g.members {
		values[i] = m.value
	}
	return fmt.Sprintf("%q", values)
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
