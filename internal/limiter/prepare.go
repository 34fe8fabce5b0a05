package limiter

import (
	"cmp"
	"iter"
	"slices"

	"extauthz/internal/counter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// Prepare matches call.Request against the rules. Release and Try must follow.
func (l *Limiter) Prepare(now meter.Time, call *Call) {
	call.policy, call.adaptive, call.reshaped, call.wasFull, call.place = l.policy.Load(), false, false, false, nil
	call.checks, call.overrides, call.releases, call.taken = call.checks[:0], call.overrides[:0], call.releases[:0], call.taken[:0]
	set, v := call.policy.rules, &call.Verdict
	passed, missing, lease := v.Passed[:0], v.Missing[:0], v.Lease[:0]
	*v = Verdict{}
	v.Rules, v.Domain, v.Passed, v.Missing, v.Lease = set, set.Domain(call.Request.Domain), passed, missing, lease
	call.derive()
	call.statuses = zeroed(call.statuses, len(call.Request.Descriptors))
	if v.Statuses, v.Details = call.statuses, call.statuses; call.reshaped {
		call.details = zeroed(call.details, len(v.Descriptors))
		v.Details = call.details
	}
	call.parts = zeroed(call.parts, len(v.Descriptors))
	if v.Domain != nil {
		replaced := call.match()
		for i := range v.Descriptors {
			l.plan(now, call, i, replaced)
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
	for i := range v.Descriptors {
		d := &v.Descriptors[i]
		if d.overridden() {
			continue
		}
		v.BadOverride = v.BadOverride || d.HasOverride && !d.Override.Period.Valid()
		if rule := v.Domain.Match(d.Entries); rule != nil {
			v.Details[i].Rule = rule
			replaced.add(rule.Replaces)
			for j := range rule.Limits {
				replaced.add(rule.Limits[j].Replaces)
			}
		}
	}
	return replaced
}

// plan adds the checks of one descriptor.
func (l *Limiter) plan(now meter.Time, call *Call, i int, replaced names) {
	d, status := &call.Verdict.Descriptors[i], &call.Verdict.Details[i]
	rule := status.Rule
	var limits []rules.Limit
	switch {
	case d.overridden():
		period := d.Override.Period
		call.overrides = append(call.overrides, rules.Limit{Amount: d.Override.Amount, Period: period, Algorithm: meter.DefaultAlgorithm(period)})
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
	digest, grouped := call.digest(d.Entries, rule, true)
	for j := range limits {
		limit := &limits[j]
		if replaced[limit.Name] {
			continue
		}
		// It is filled in where it lies. To copy a struct that was just written stalls the processor.
		n := len(call.checks)
		call.checks = append(call.checks, check{})
		c := &call.checks[n]
		c.limit, c.rule, c.part, c.hits, c.refund, c.owed = limit.Limit, limit, int32(i), cost, d.Refund, d.HasHits && !limit.ChargeBefore
		c.limit.Amount = limit.AmountFor(now, call.Verdict.Domain, d.Entries)
		if c.key = digest; grouped && limit.PerMember {
			c.key, _ = call.digest(d.Entries, rule, false)
		}
		if call.reshaped && call.origins[i].derived && !call.price(c) || !call.complete(c) {
			call.checks = call.checks[:n]
		} else if c.valve != nil {
			call.planPacer()
		}
	}
}

// complete finishes a check whose key is as yet its descriptor's digest. It reports
// false if the call has nothing to ask of the limit.
func (call *Call) complete(c *check) bool {
	if cost := &c.rule.Cost; cost.Part != 0 {
		// Calls and tokens are not to be added up.
		call.name = call.name[:0].Key(c.key).Kind(uint8(cost.Part)).Text(cost.Name)
		c.key = call.name.Digest()
	}
	c.key = c.key.For(c.limit.Identity())
	c.amount, c.cost = c.limit.Amount, c.hits
	switch {
	case c.leases() && (c.refund || c.owed && c.hits > 0):
		return false
	case c.leases():
		c.cost = min(c.hits, 1)
	case c.queues():
		c.limit.Burst = meter.Sum(c.limit.Refill(c.rule.MaxDelay), 1)
	}
	if c.rule.Adaptive != nil && call.policy.valves != nil {
		c.valve, call.adaptive = call.policy.valves[c.rule.Adaptive.Load.Index], true
	}
	return true
}

func (c *check) leases() bool { return c.limit.Algorithm == meter.Concurrent }

// digest names what a descriptor counts, and reports whether a group stands in it
// for a member. rule is nil under an override.
func (call *Call) digest(entries []rules.Entry, rule *rules.Rule, groups bool) (_ counter.Key, grouped bool) {
	call.path = zeroed(call.path, len(entries))
	for i := len(entries) - 1; rule != nil; i, rule = i-1, rule.Parent {
		call.path[i] = rule
	}
	domain := call.Verdict.Domain
	name := call.name[:0].Text(domain.Name)
	for i, entry := range entries {
		name = name.Text(entry.Key)
		if level := call.path[i]; level != nil && level.Shared {
			name = name.Pattern(level.Pattern())
		} else if group := domain.Group(entry); groups && group != "" {
			name, grouped = name.Group(group), true
		} else {
			name = name.Text(entry.Value)
		}
	}
	call.name = name
	return name.Digest(), grouped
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
	call.claims, call.queues = call.claims[:0], 0
	var previous *check
	var sum claim
	for _, i := range call.order {
		c := &call.checks[i]
		newCount := previous == nil || c.key != previous.key
		if newCount {
			call.txn.Add(c.key, c.limit)
			call.claims = append(call.claims, claim{})
			if c.queues() {
				call.queues++
			}
		}
		c.claim = int32(len(call.claims) - 1)
		if newCount || c.limit.Amount != previous.limit.Amount || c.limit.Burst != previous.limit.Burst {
			sum = claim{}
			sum.add(c)
		} else if c.part != previous.part && !c.leases() {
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

// Counts yields the key and the limit, overrides applied, of each count that one of
// a prepared call's Verdict.Descriptors meets.
func (call *Call) Counts(descriptor int) iter.Seq2[counter.Key, rules.Limit] {
	return func(yield func(counter.Key, rules.Limit) bool) {
		for i := range call.checks {
			if c := &call.checks[i]; int(c.part) == descriptor && !c.paces() {
				limit := *c.rule
				if limit.Amount = c.limit.Amount; !yield(c.key, limit) {
					return
				}
			}
		}
	}
}
