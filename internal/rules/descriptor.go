package rules

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// A ruleDraft is a descriptor being read.
type ruleDraft struct {
	*Rule
	document *documentDraft
	nested   *pair  // the children, read once this rule has its place
	matcher  string // the key that says which values match
	regex    *expression
	broken   bool // it is unknown what the rule matches
}

// readRules reads a list of descriptors at the given depth, counted from 1.
func (p *parser) readRules(kv pair, document *documentDraft, parent *Rule, depth int) {
	for _, item := range p.items(kv, `a list, with "- " before each key`) {
		switch {
		case p.stopped:
			return
		case depth > maxLevels:
			p.errorf(item, "descriptors pass the limit of %d levels", maxLevels)
			return
		case len(p.set.rules) == maxRules:
			p.stopAtMaxRules(item)
		case p.expect(item, yaml.MappingNode, "the descriptor", `a map, such as "key: remote_address"`):
			p.readRule(item, document, parent, depth)
		}
	}
}

func (p *parser) readRule(mapping *yaml.Node, document *documentDraft, parent *Rule, depth int) {
	rule := &Rule{Domain: document.domain, Parent: parent, Index: len(p.set.rules), File: p.file, Line: mapping.Line,
		column: mapping.Column}
	p.set.rules = append(p.set.rules, rule)
	draft := ruleDraft{Rule: rule, document: document}
	understood := p.schema.rule.read(p, &draft, mapping)

	if rule.Key != "" && !draft.broken {
		p.place(&draft, mapping)
	} else if rule.Key == "" && understood {
		p.errorf(mapping, `the descriptor has no key: add "key: NAME", or remove a stray "-"`)
	}
	if draft.nested != nil {
		p.readRules(*draft.nested, document, rule, depth+1)
	}
}

// place adds a rule to its siblings.
func (p *parser) place(rule *ruleDraft, at *yaml.Node) {
	if first := choiceOf(rule.Rule).add(rule.Rule, rule.regex); first != nil {
		p.errorf(at, "duplicate descriptor %s, first at %s:%d: merge the two (rate_limit takes a list)",
			quote(rule.label()), quoteIfUnprintable(first.File), first.Line)
	}
}

func readKey(p *parser, d *ruleDraft, kv pair) { d.Key = p.bytes(kv) }

func readValue(p *parser, d *ruleDraft, kv pair) {
	if d.Value = p.bytes(kv); d.Value != "" {
		d.matcher, d.pattern = kv.key.Value, d.Value
	}
}

func readAbsent(p *parser, d *ruleDraft, kv pair) {
	if p.boolean(kv) {
		matcher(func(*parser, *ruleDraft, pair) { d.Absent = true })(p, d, kv)
	}
}

// matcher wraps the reader of a key that stands in place of value.
func matcher(read func(*parser, *ruleDraft, pair)) func(*parser, *ruleDraft, pair) {
	return func(p *parser, d *ruleDraft, kv pair) {
		if d.matcher != "" {
			p.errorf(kv.key, "%s cannot stand beside %s: give each a descriptor of its own", kv.key.Value, d.matcher)
			return
		}
		d.matcher = kv.key.Value
		read(p, d, kv)
	}
}

func readShareThreshold(p *parser, d *ruleDraft, kv pair) {
	if d.Shared = p.boolean(kv); d.Shared && !strings.Contains(d.Value, wildcard) && d.matcher != "cidr" && d.matcher != "regex" {
		p.errorf(kv.key, `share_threshold needs a cidr, a regex or a value with a wildcard: add one, such as value: "*"`)
	}
}

func readChildren(_ *parser, d *ruleDraft, kv pair) { d.nested = &kv }

// flag makes the reader of a boolean field.
func flag(target func(*Rule) *bool) func(*parser, *ruleDraft, pair) {
	return func(p *parser, d *ruleDraft, kv pair) { *target(d.Rule) = p.boolean(kv) }
}
