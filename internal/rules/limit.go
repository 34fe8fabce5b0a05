package rules

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/meter"
)

const (
	defaultMaxDelay = time.Second
	defaultLease    = 30 // seconds
)

// A limitDraft is one map of a rate_limit, being read.
type limitDraft struct {
	Limit
	rule               *Rule
	unlimited          bool
	hasUnit, hasAmount bool
	unknownAlgorithm   bool
}

func readLimits(p *parser, d *ruleDraft, kv pair) {
	items := []*yaml.Node{kv.value}
	if kv.value.Kind == yaml.SequenceNode {
		if items = p.items(kv, "a list"); len(items) == 0 {
			p.errorf(kv.value, "rate_limit is an empty list: add a limit, or remove the key")
		}
	}
	for _, item := range items {
		if !p.expect(item, yaml.MappingNode, "rate_limit", "a map, such as {unit: minute, requests_per_unit: 60}") {
			continue
		}
		limit := p.readLimit(item, d)
		switch {
		case !limit.unlimited:
			d.Limits = append(d.Limits, limit.Limit)
		case len(items) > 1:
			p.errorf(item, "unlimited cannot stand in a list with other limits: remove it or them")
		default:
			d.Unlimited, d.Replaces = true, limit.Replaces
			if limit.Name != "" {
				d.Names = []string{limit.Name}
			}
		}
	}
}

func (p *parser) readLimit(mapping *yaml.Node, rule *ruleDraft) limitDraft {
	d := limitDraft{rule: rule.Rule}
	d.Period.Count, d.Algorithm = 1, rule.document.algorithm
	if !p.schema.limit.read(p, &d, mapping) || d.unlimited || d.Algorithm == meter.Concurrent {
		return d
	}
	if !d.hasUnit {
		p.errorf(mapping, `the limit has no unit: add one, such as "unit: minute", or say "unlimited: true"`)
	} else if !d.hasAmount {
		p.warnf(mapping, "the limit has no requests_per_unit, so it refuses every call: add it, as 0 if that is meant")
	}
	d.Algorithm = cmp.Or(d.Algorithm, meter.DefaultAlgorithm(d.Period))
	if d.Algorithm == meter.LeakyBucket {
		d.MaxDelay = cmp.Or(d.MaxDelay, defaultMaxDelay)
	}
	return d
}

func readUnlimited(p *parser, d *limitDraft, kv pair) { d.unlimited = p.boolean(kv) }

// counted wraps the reader of a key that means nothing to an unlimited rule.
func counted(read func(*parser, *limitDraft, pair)) func(*parser, *limitDraft, pair) {
	return func(p *parser, d *limitDraft, kv pair) {
		if d.unlimited {
			p.warnUnlimited(kv)
			return
		}
		read(p, d, kv)
	}
}

func (p *parser) warnUnlimited(kv pair) {
	p.warnf(kv.key, "%s has no effect beside unlimited: remove one of them", kv.key.Value)
}

func readUnit(p *parser, d *limitDraft, kv pair) {
	d.hasUnit = true
	units := meter.Units()
	switch {
	case !d.unlimited:
		d.Period.Unit = oneOf(p, kv, units)
	case indexFold(names(units), kv.value.Value) >= 0:
		p.errorf(kv.key, "an unlimited rule cannot have a unit: remove one of them")
	default:
		p.warnUnlimited(kv)
	}
}

func readUnitMultiplier(p *parser, d *limitDraft, kv pair) {
	count, ok := p.number(kv, 1)
	if !ok || !d.Period.Unit.Valid() {
		return
	}
	if d.Period.Count = uint32(min(count, math.MaxUint32)); !d.Period.Valid() {
		unit := meter.Period{Count: 1, Unit: d.Period.Unit}
		p.invalid(kv, fmt.Sprintf("a period is at most %d %ss", meter.MaxPeriod/unit.Duration(), unit))
	}
}

func readAmount(p *parser, d *limitDraft, kv pair) {
	d.hasAmount = true
	d.Amount, _ = p.number(kv, 0)
}

func readAlgorithm(p *parser, d *limitDraft, kv pair) {
	d.Algorithm = p.algorithm(kv)
	d.unknownAlgorithm = d.Algorithm == 0
}

func (p *parser) algorithm(kv pair) meter.Algorithm {
	return oneOf(p, kv, []meter.Algorithm{meter.SlidingWindow, meter.FixedWindow, meter.TokenBucket, meter.LeakyBucket})
}

func readBurst(p *parser, d *limitDraft, kv pair) {
	d.Burst, _ = p.number(kv, 1)
	if d.Algorithm != meter.TokenBucket && !d.unknownAlgorithm {
		p.errorf(kv.key, `burst is the size of a token bucket: add "algorithm: token_bucket", or remove it`)
	}
}

func readMaxDelay(p *parser, d *limitDraft, kv pair) {
	d.MaxDelay = p.duration(kv, time.Millisecond, "500ms")
	if d.Algorithm != meter.LeakyBucket && !d.unknownAlgorithm {
		p.errorf(kv.key, `max_delay is the longest wait in a leaky bucket: add "algorithm: leaky_bucket", or remove it`)
	}
}

func readConcurrent(p *parser, d *limitDraft, kv pair) {
	d.Algorithm, d.Period = meter.Concurrent, meter.Period{Count: defaultLease, Unit: meter.Second}
	d.Amount, _ = p.number(kv, 0)
}

func readLease(p *parser, d *limitDraft, kv pair) {
	switch lease := p.duration(kv, time.Second, "30s"); {
	case d.Algorithm != meter.Concurrent:
		p.errorf(kv.key, `lease is the longest that a call holds a slot: add "concurrent: SLOTS", or remove it`)
	case lease > time.Second && lease%time.Second != 0:
		p.invalid(kv, "want whole seconds")
	default:
		d.Period.Count = uint32(lease / time.Second)
	}
}

// rated wraps the reader of a key that means nothing to a limit on calls in flight.
func rated(read func(*parser, *limitDraft, pair)) func(*parser, *limitDraft, pair) {
	return func(p *parser, d *limitDraft, kv pair) {
		if d.Algorithm == meter.Concurrent {
			p.errorf(kv.key, "%s does not go with concurrent: remove it, or put it on another limit (rate_limit takes a list)",
				kv.key.Value)
			return
		}
		read(p, d, kv)
	}
}

func readCountDenied(p *parser, d *limitDraft, kv pair) { d.CountDenied = p.boolean(kv) }

func readPerMember(p *parser, d *limitDraft, kv pair) { d.PerMember = p.boolean(kv) }

func readStatus(p *parser, d *limitDraft, kv pair) {
	if d.Forbids = kv.value.Value == "403"; !d.Forbids && kv.value.Value != "429" {
		p.invalid(kv, "want 429 or 403")
	}
}

func readCharge(p *parser, d *limitDraft, kv pair) {
	d.ChargeBefore = p.keyword(kv, []string{"before", "after"}) == 0
}

func readName(p *parser, d *limitDraft, kv pair) { d.Name = p.text(kv) }

// oneOf returns the option that a value names, or complains and returns zero.
func oneOf[T fmt.Stringer](p *parser, kv pair, options []T) (option T) {
	if i := p.keyword(kv, names(options)); i >= 0 {
		option = options[i]
	}
	return option
}

func names[T fmt.Stringer](options []T) []string {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = option.String()
	}
	return names
}
