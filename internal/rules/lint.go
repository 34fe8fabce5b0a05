package rules

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/spelling"
)

// A linter warns of rules that load but do not do what they seem to.
type linter struct {
	*parser
	// limited holds the child rules with a limit at or beneath them. guarded lists,
	// by parent, those of them that are for any value or the first with their key.
	limited map[*Rule]bool
	guarded map[*Rule][]*Rule
	used    map[domainKey]bool
	reached map[*choice]map[*Rule]bool // by some template
}

type domainKey struct {
	domain *Domain
	key    string
}

func (p *parser) lint() {
	l := linter{
		parser: p, limited: map[*Rule]bool{}, guarded: map[*Rule][]*Rule{},
		used: map[domainKey]bool{}, reached: map[*choice]map[*Rule]bool{},
	}
	l.findLimited()
	for _, rule := range p.set.rules {
		l.checkHiding(rule)
		l.checkSource(rule)
		l.checkCovered(rule)
		l.checkLiteral(rule)
		l.checkShadow(rule)
	}
	l.checkReplacements()
	for _, domain := range p.set.domains {
		for _, source := range domain.sources {
			if !l.used[domainKey{domain, source.Key}] {
				p.warnf(p.revisit(source.declared), "no descriptor has key %s, so its source is unused: add one, or remove it",
					quote(source.Key))
			}
		}
		for _, g := range domain.groupList {
			if !l.used[domainKey{domain, g.key}] {
				p.warnf(p.revisit(g.declared), "no descriptor has key %s, so group %s is unused: add one, or remove it",
					quote(g.key), quote(g.name))
			}
		}
	}
}

func (l *linter) at(rule *Rule) *yaml.Node {
	return l.revisit(place{rule.File, rule.Line, rule.column})
}

func (l *linter) findLimited() {
	listed := map[*choice]bool{}
	for _, rule := range l.set.rules {
		for r := rule; len(rule.Limits) > 0 && r.Parent != nil && !l.limited[r]; r = r.Parent {
			l.limited[r] = true
			if c := choiceOf(r); !listed[c] || c.anyValue == r {
				listed[c], l.guarded[r.Parent] = true, append(l.guarded[r.Parent], r)
			}
		}
	}
}

// checkHiding spares absent and unlimited rules, whose point is to stand apart.
func (l *linter) checkHiding(rule *Rule) {
	sibling := choiceOf(rule).anyValue
	if sibling == nil || sibling == rule || rule.Absent || rule.Unlimited {
		return
	}
	if hidden := l.hidden(rule, sibling); hidden != nil {
		l.warnf(l.at(rule), "%s hides the limits of %s (%s), since matching never goes back: "+
			"repeat that descriptor beneath this one, or use overrides",
			quote(rule.Path()), quote(hidden.Path()), place{file: hidden.File, line: hidden.Line})
	}
}

// hidden returns a limited rule beneath general that has no counterpart beneath branch.
func (l *linter) hidden(branch, general *Rule) *Rule {
	for _, rule := range l.guarded[general] {
		switch c := branch.children.byKey[rule.Key]; {
		case c == nil:
			return rule
		case choiceOf(rule).anyValue != rule:
		case c.anyValue == nil:
			return rule
		case !c.anyValue.Unlimited:
			if deeper := l.hidden(c.anyValue, rule); deeper != nil {
				return deeper
			}
		}
	}
	return nil
}

func (l *linter) checkSource(rule *Rule) {
	key, source := domainKey{rule.Domain, rule.Key}, rule.Domain.Source(rule.Key)
	switch {
	case source != nil:
		if fix := l.mismatch(rule, source); fix != "" {
			l.warnf(l.at(rule), "%s never matches a value from %s: %s", quote(rule.label()), source.Origin, fix)
		}
	case len(rule.Domain.sources) > 0 && !l.used[key]:
		l.warnf(l.at(rule), `key %s has no source, so only descriptors that a proxy builds itself meet it: add it to "sources"`,
			quote(rule.Key))
	}
	l.used[key] = true
}

// mismatch says how to mend a rule that no value from its source meets, or returns "".
func (l *linter) mismatch(rule *Rule, source *Source) string {
	switch {
	case rule.pattern == "":
	case len(source.Templates) > 0:
		if !l.reachedByTemplates(choiceOf(rule), source)[rule] {
			return source.wants()
		}
	case rule.CIDR.IsValid():
		if source.Part == FromPath || source.Part == FromMethod {
			return "want value or regex"
		} else if source.Part == FromRemoteAddress && rule.CIDR.Bits() > spelling.NetworkBits {
			return fmt.Sprintf("an IPv6 address counts by its /%d, so want no longer prefix", spelling.NetworkBits)
		}
	case rule.Regex != "":
		if e := l.regexes[rule.Regex]; source.cased(e.prefix+e.suffix) != e.prefix+e.suffix {
			return "write it in the source's letter case"
		}
	default:
		return valueMismatch(rule.Value, source)
	}
	return ""
}

func valueMismatch(value string, source *Source) string {
	normal, isWildcard := source.normal(value), strings.Contains(value, wildcard)
	switch {
	case !isWildcard && !source.yields(normal):
		return source.wants()
	case source.Part == FromPath && strings.HasPrefix(value, wildcard):
		normal = strings.TrimPrefix(normal, "/") // the wildcard takes it
	}
	if normal != value {
		return "values are normalised first: did you mean " + quote(normal) + "?"
	}
	return ""
}

func (l *linter) reachedByTemplates(c *choice, source *Source) map[*Rule]bool {
	if l.reached[c] == nil {
		l.reached[c] = map[*Rule]bool{}
		for template := range source.isTemplate {
			l.reached[c][c.match(template)] = true
		}
	}
	return l.reached[c]
}
