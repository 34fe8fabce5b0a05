package rules

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// A ruleDraft is a descriptor being read.
type ruleDraft struct {
	*Rule
	document *documentDraft
	nested   *pair // the children, read once this rule has its place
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
			p.stopf(item, "rules pass the limit of %d after YAML aliases expand", maxRules)
		case p.expect(item, yaml.MappingNode, "the descriptor", `a map, such as "key: remote_address"`):
			p.readRule(item, document, parent, depth)
		}
	}
}

func (p *parser) readRule(mapping *yaml.Node, document *documentDraft, parent *Rule, depth int) {
	rule := &Rule{Domain: document.domain, Parent: parent, Index: len(p.set.rules), File: p.file, Line: mapping.Line}
	p.set.rules = append(p.set.rules, rule)
	draft := ruleDraft{Rule: rule, document: document}
	understood := p.schema.rule.read(p, &draft, mapping)

	if rule.Key != "" {
		p.place(rule, mapping)
	} else if understood {
		p.errorf(mapping, `the descriptor has no key: add "key: NAME", or remove a stray "-"`)
	}
	if draft.nested != nil {
		p.readRules(*draft.nested, document, rule, depth+1)
	}
}

// place adds a rule to its siblings.
func (p *parser) place(rule *Rule, at *yaml.Node) {
	siblings := &rule.Domain.top
	if rule.Parent != nil {
		siblings = &rule.Parent.children
	}
	if first := siblings.add(rule); first != nil {
		p.errorf(at, "duplicate descriptor %s, first at %s:%d: merge the two (rate_limit takes a list)",
			quote(rule.label()), quoteIfUnprintable(first.File), first.Line)
	}
}

func readKey(p *parser, d *ruleDraft, kv pair) { d.Key = p.bytes(kv) }

func readValue(p *parser, d *ruleDraft, kv pair) { d.Value = p.bytes(kv) }

func readShareThreshold(p *parser, d *ruleDraft, kv pair) {
	if d.Shared = p.boolean(kv); d.Shared && !strings.Contains(d.Value, wildcard) {
		p.errorf(kv.key, `share_threshold needs a value with a wildcard: add one, such as value: "*"`)
	}
}

func readChildren(_ *parser, d *ruleDraft, kv pair) { d.nested = &kv }

// flag makes the reader of a boolean field.
func flag(target func(*Rule) *bool) func(*parser, *ruleDraft, pair) {
	return func(p *parser, d *ruleDraft, kv pair) { *target(d.Rule) = p.boolean(kv) }
}
