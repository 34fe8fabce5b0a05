package limiter

import (
	"cmp"
	"slices"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Prepare matches call.Request against the rules. Try must follow.
func (l *Limiter) Prepare(call *Call) {
	call.policy, call.adaptive, call.overrides = l.policy.Load(), false, call.overrides[:0]
	set, v, n := call.policy.rules, &call.Verdict, len(call.Request.Descriptors)
	*v = Verdict{Rules: set, Domain: set.Domain(call.Request.Domain), Statuses: zeroed(v.Statuses, n), Passed: v.Passed[:0]}
	call.parts, call.checks = zeroed(call.parts, n), call.checks[:0]
	if v.Domain != nil {
		replaced := call.match()
		for i := range n {
			l.plan(call, i, replaced)
		}
	}
	call.gather()
}

func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// overridden reports whether the descriptor brings a usable limit of its own.
func (d *Descriptor) overridden() bool {
	return d.HasOverride && d.Override.Period.Valid() && len(d.Entries) > 0
}

// names is a set of limits' names.
type names map[string]bool

func (n *names) add(list []string) {
	for _, name := range list {
		if *n == nil {
			*n = names{}
		}
		(*n)[name] = true
	}
}

// match finds each descriptor's rule, and returns the names that they replace.
func (call *Call) match() (replaced names) {
	v := &call.Verdict
	for i := range call.Request.Descriptors {
		d := &call.Request.Descriptors[i]
		if d.overridden() {
			continue
		}
		v.BadOverride = v.BadOverride || d.HasOverride && !d.Override.Period.Valid()
		if rule := v.Domain.Match(d.Entries); rule != nil {
			v.Statuses[i].Rule = rule
			replaced.add(rule.Replaces)
			for j := range rule.Limits {
				replaced.add(rule.Limits[j].Replaces)
			}
		}
	}
	return replaced
}

// plan adds the checks of one descriptor.
func (l *Limiter) plan(call *Call, i int, replaced names) {
	d, status := &call.Request.Descriptors[i], &call.Verdict.Statuses[i]
	rule := status.Rule
	var limits []rules.Limit
	switch {
	case d.overridden():
		period := d.Override.Period
		call.overrides = append(call.overrides, rules.Limit{Limit: meter.Limit{Amount: d.Override.Amount, Period: period, Algorithm: meter.DefaultAlgorithm(period)}})
		limits = call.overrides[len(call.overrides)-1:]
	case rule == nil:
		return
	case rule.Unlimited:
		if !slices.ContainsFunc(rule.Names, func(name string) bool { return replaced[name] }) {
			status.Kind = Unlimited
		}
		return
	default:
		limits, call.parts[i] = rule.Limits, part{shadow: rule.Shadow, quota: rule.Quota}
	}
	if len(limits) == 0 {
		return
	}
	call.parts[i].quota = call.parts[i].quota || l.options.Quota
	cost := max(call.Request.Hits, 1)
	if d.HasHits {
		cost = d.Hits
	}
	digest := call.digest(d.Entries, rule)
	for j := range limits {
		if limit := &limits[j]; !replaced[limit.Name] {
			call.checks = append(call.checks, check{
				key: digest.For(limit.Identity()), limit: limit.Limit, rule: limit, amount: limit.Amount, part: int32(i),
				hits: cost, cost: cost, refund: d.Refund, owed: d.HasHits && !limit.ChargeBefore,
			})
			if limit.Adaptive != nil && call.policy.valves != nil {
				call.checks[len(call.checks)-1].valve, call.adaptive = call.policy.valves[limit.Adaptive.Load.Index], true
				call.planPacer()
			}
		}
	}
}

// digest names what a descriptor counts. rule is nil under an override.
func (call *Call) digest(entries []rules.Entry, rule *rules.Rule) counter.Key {
	call.path = zeroed(call.path, len(entries))
	for i := len(entries) - 1; rule != nil; i, rule = i-1, rule.Parent {
		call.path[i] = rule
	}
	name := call.name[:0].Text(call.Verdict.Domain.Name)
	for i, entry := range entries {
		if level := call.path[i]; level != nil && level.Shared {
			name = name.Text(entry.Key).Pattern(level.Value)
		} else {
			name = name.Text(entry.Key).Text(entry.Value)
		}
	}
	call.name = name
	return name.Digest()
}

// gather makes one claim for each count. Descriptors that meet the same limit
// add up, and different limits that share a count charge it once.
func (call *Call) gather() {
	call.order = call.order[:0]
	for i := range call.checks {
		call.order = append(call.order, int32(i))
	}
	if len(call.order) > 1 {
		slices.SortFunc(call.order, func(i, j int32) int {
			a, b := &call.checks[i], &call.checks[j]
			if order := a.key.Compare(b.key); order != 0 {
				return order
			}
			return cmp.Or(cmp.Compare(a.limit.Amount, b.limit.Amount), cmp.Compare(a.limit.Burst, b.limit.Burst), cmp.Compare(i, j))
		})
	}
	call.txn.Reset()
	call.claims = call.claims[:0]
	var previous *check
	var sum claim
	for _, i := range call.order {
		c := &call.checks[i]
		newCount := previous == nil || c.key != previous.key
		if newCount {
			call.txn.Add(c.key, c.limit)
			call.claims = append(call.claims, claim{})
		}
		c.claim = int32(len(call.claims) - 1)
		if newCount || c.limit.Amount != previous.limit.Amount || c.limit.Burst != previous.limit.Burst {
			sum = claim{}
			sum.add(c)
		} else if c.part != previous.part {
			sum.add(c)
		}
		total := &call.claims[c.claim]
		total.price, total.owed, total.refund = max(total.price, sum.price), max(total.owed, sum.owed), max(total.refund, sum.refund)
		previous = c
	}
}

func (c *claim) add(of *check) {
	if of.refund {
		c.refund = meter.Sum(c.refund, of.cost)
		return
	}
	c.price = meter.Sum(c.price, of.cost)
	if of.owed {
		c.owed = meter.Sum(c.owed, of.cost)
	}
}
