package admin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"extauthz/internal/meter"
	"extauthz/internal/stats"
)

// maxLimitsShown bounds the series that one rule's list of limits makes.
const maxLimitsShown = 8

func ruleMetrics(snapshot func() stats.Snapshot) prometheus.Collector {
	c := &collector[stats.Snapshot]{snapshot: snapshot}
	countFamilies(c, "rule", []string{"domain", "rule"}, func(s stats.Snapshot) []stats.Series { return s.Rules })
	countFamilies(c, "descriptor", []string{"domain", "rule", "descriptor"}, func(s stats.Snapshot) []stats.Series { return s.Descriptors })
	c.family(gauge, "rule_limit", "Hits that a rule allows each key in a period.", []string{"domain", "rule", "period", "algorithm"},
		func(s stats.Snapshot, emit emit) {
			for _, series := range s.Rules {
				for _, limit := range distinctLimits(series) {
					emit(float64(limit.Amount), series.Domain, series.Rule, limit.Period.String(), limit.Algorithm.String())
				}
			}
		})
	c.family(count, "unknown_domain_calls_total", "Calls let through because their domain has no rules.", []string{"domain"},
		func(s stats.Snapshot, emit emit) {
			for _, series := range s.UnknownDomains {
				emit(float64(series.Allowed), series.Domain)
			}
		})
	c.family(count, "missing_input_calls_total", "Calls that skipped limits because the proxy does not send an input.", []string{"domain", "input"},
		func(s stats.Snapshot, emit emit) {
			for _, series := range s.MissingInputs {
				emit(float64(series.Allowed), series.Domain, series.Input)
			}
		})
	c.counter("queued_calls_total", "Calls that a leaky bucket delayed.", func(s stats.Snapshot) uint64 { return s.Queued })
	c.family(count, "queue_delay_seconds_total", "The sum of their delays.", nil, func(s stats.Snapshot, emit emit) { emit(s.DelaySeconds) })
	c.counter("unmatched_descriptors_total", "Descriptors of known domains that met no limit.", func(s stats.Snapshot) uint64 { return s.Unmatched })
	c.counter("bad_overrides_total", "Calls whose override was ignored for its unit.", func(s stats.Snapshot) uint64 { return s.BadOverrides })
	return c
}

// countFamilies adds the families of stats.Counts. labels names the first fields of stats.Labels.
func countFamilies(c *collector[stats.Snapshot], subject string, labels []string, list func(stats.Snapshot) []stats.Series) {
	add := func(name, help string, more []string, read func(stats.Counts, emit)) {
		c.family(count, subject+"_"+name, help+", by "+subject+".", slices.Concat(labels, more), func(s stats.Snapshot, emit emit) {
			for _, series := range list(s) {
				values := []string{series.Domain, series.Rule, series.Descriptor}[:len(labels)]
				read(series.Counts, emit.under(values...))
			}
		})
	}
	add("decisions_total", "What limits said to descriptors", []string{"result"}, func(n stats.Counts, emit emit) {
		emit(float64(n.Allowed), "allowed")
		emit(float64(n.Refused), "refused")
		emit(float64(n.Shadowed), "shadowed")
	})
	add("near_limit_total", "Allowed descriptors that took a key past 80% of its limit", nil, func(n stats.Counts, emit emit) { emit(float64(n.NearLimit)) })
	add("hits_total", "Hits asked for, allowed or not", nil, func(n stats.Counts, emit emit) { emit(float64(n.Hits)) })
}

// distinctLimits keeps the tightest of the limits that would have the same labels.
func distinctLimits(series stats.Series) []meter.Limit {
	var limits []meter.Limit
	for _, limit := range series.Limits {
		i := slices.IndexFunc(limits, func(l meter.Limit) bool { return l.Period == limit.Period && l.Algorithm == limit.Algorithm })
		if i >= 0 {
			limits[i].Amount = min(limits[i].Amount, limit.Amount)
		} else if len(limits) < maxLimitsShown {
			limits = append(limits, limit.Limit)
		}
	}
	return limits
}
