package rules

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/meter"
)

const forGood = meter.Time(math.MaxInt64)

// An override is another amount for one value or group of a key.
type override struct {
	target  Entry // its Value is a group's name if isGroup
	isGroup bool
	amount  uint64
	until   meter.Time
	index   int // in its list
	at      place
}

// overrides holds those of one limit. Each list in the maps is in order of until.
type overrides struct {
	rule             *Rule
	all              []*override
	byValue, byGroup map[Entry]*[]*override
}

// AmountFor returns the limit's amount for a descriptor that met its rule, with
// its overrides applied. It allocates nothing.
func (l *Limit) AmountFor(now meter.Time, domain *Domain, entries []Entry) uint64 {
	if l.overrides == nil {
		return l.Amount
	}
	var ofValue, ofGroup *override
	for _, entry := range entries {
		ofValue = firstInForce(now, l.overrides.byValue[entry], ofValue)
		if len(l.overrides.byGroup) > 0 {
			ofGroup = firstInForce(now, l.overrides.byGroup[Entry{entry.Key, domain.Group(entry)}], ofGroup)
		}
	}
	if o := cmp.Or(ofValue, ofGroup); o != nil {
		return o.amount
	}
	return l.Amount
}

// firstInForce returns whichever is written first: best, or the next of list to end.
func firstInForce(now meter.Time, list *[]*override, best *override) *override {
	if list == nil {
		return best
	}
	i := sort.Search(len(*list), func(i int) bool { return (*list)[i].until > now })
	if i == len(*list) || best != nil && best.index < (*list)[i].index {
		return best
	}
	return (*list)[i]
}

// An overrideDraft is an override being read.
type overrideDraft struct {
	override
	amountKey            string // the one that the limit takes
	hasTarget, hasAmount bool
}

func readOverrides(p *parser, d *limitDraft, kv pair) {
	amountKey := "requests_per_unit"
	if d.Algorithm == meter.Concurrent {
		amountKey = "concurrent"
	}
	d.overrides = &overrides{rule: d.rule}
	p.overrides = append(p.overrides, d.overrides)
	for i, item := range p.items(kv, "a list, such as [{value: acme, "+amountKey+": 100}]") {
		draft, before := overrideDraft{until: forGood, index: i, at: p.placeOf(item), amountKey: amountKey}, p.errors
		switch {
		case !p.expect(item, yaml.MappingNode, "the override", "a map, such as {value: acme, "+amountKey+": 100}"):
		case !p.schema.override.read(p, &draft, item):
		case !draft.hasTarget:
			p.errorf(item, `the override is for no one: add "value: VALUE" or "group: NAME"`)
		case !draft.hasAmount:
			p.errorf(item, "the override has no amount: add %s", amountKey)
		case p.errors == before:
			d.overrides.all = append(d.overrides.all, &draft.override)
		}
	}
}

func readOverrideKey(p *parser, d *overrideDraft, kv pair) { d.target.Key = p.bytes(kv) }

func readOverrideTarget(p *parser, d *overrideDraft, kv pair) {
	if d.hasTarget {
		p.errorf(kv.key, "group cannot stand beside value: give each an override of its own")
	}
	d.hasTarget, d.isGroup, d.target.Value = true, kv.key.Value == "group", p.bytes(kv)
	if d.target.Value == "" && kv.value.Kind == yaml.ScalarNode {
		p.invalid(kv, `name one, or give requests without a value a descriptor with "absent: true"`)
	}
}

func readOverrideAmount(p *parser, d *overrideDraft, kv pair) {
	if d.hasAmount = true; kv.key.Value != d.amountKey {
		p.errorf(kv.key, "%s is not what this limit counts: want %s", kv.key.Value, d.amountKey)
	}
	d.amount, _ = p.number(kv, 0)
}

func readUntil(p *parser, d *overrideDraft, kv pair) {
	until, err := time.Parse(time.RFC3339, strings.ToUpper(kv.value.Value))
	if err != nil {
		p.invalid(kv, "want a date, a time and its zone, such as 2027-03-01T00:00:00Z")
	}
	// Sub saturates, so a distant year does not wrap.
	d.until = meter.Time(until.Sub(time.Unix(0, 0)))
}

// linkOverrides finds each one's key, now that sources and groups are known.
func (p *parser) linkOverrides(list *overrides) {
	list.all = slices.DeleteFunc(list.all, func(o *override) bool { return p.stopped || !p.findKey(list.rule, o) })
	for _, o := range list.all {
		index := &list.byGroup
		if !o.isGroup {
			index, o.target.Value = &list.byValue, list.rule.Domain.Source(o.target.Key).normal(o.target.Value)
		}
		same := ensure(index, o.target)
		*same = append(*same, o)
	}
	for _, index := range []map[Entry]*[]*override{list.byValue, list.byGroup} {
		for _, same := range index {
			slices.SortStableFunc(*same, func(a, b *override) int { return cmp.Compare(a.until, b.until) })
			for i, o := range (*same)[1:] {
				if first := (*same)[i]; first.until == o.until {
					p.errorf(p.revisit(o.at), "duplicate override, first at %s: remove one, or give them different untils", first.at)
				}
			}
		}
	}
}

// findKey settles which key an override is for. It never guesses between two,
// or a caller could get another's amount by using that name at another level.
func (p *parser) findKey(rule *Rule, o *override) bool {
	var keys, fitting []string
	for level := rule; level != nil; level = level.Parent {
		keys = append(keys, level.Key)
		if cmp.Or(o.target.Key, level.Key) == level.Key && p.fits(level, o) && !slices.Contains(fitting, level.Key) {
			fitting = append(fitting, level.Key)
		}
	}
	switch at := p.revisit(o.at); {
	case o.target.Key != "" && !slices.Contains(keys, o.target.Key):
		p.errorf(at, "the override's key %s is not in %s: name one that is", quote(o.target.Key), quote(rule.Path()))
	case len(fitting) > 1:
		p.errorf(at, `the override could be for key %s or %s: add "key: NAME"`, quote(fitting[1]), quote(fitting[0]))
	case len(fitting) == 1:
		o.target.Key = fitting[0]
		return true
	case o.isGroup:
		p.errorf(at, `unknown group %s: declare it under "groups", for a key of %s`, quote(o.target.Value), quote(rule.Path()))
	default:
		p.warnf(at, "the override never applies, since no descriptor with its value meets %s: move or remove it", quote(rule.Path()))
	}
	return false
}

// fits reports whether an override's value or group can occur at a level.
func (p *parser) fits(level *Rule, o *override) bool {
	if o.isGroup {
		return p.groups[groupName{level.Domain, level.Key, o.target.Value}] != nil
	}
	source := level.Domain.Source(level.Key)
	if source != nil && source.Part == FromPath && !strings.HasPrefix(o.target.Value, "/") && !source.isTemplate[o.target.Value] {
		return false
	}
	value := source.normal(o.target.Value)
	return source.yields(value) && choiceOf(level).match(value) == level
}
