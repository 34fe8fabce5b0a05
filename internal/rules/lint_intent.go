package rules

import (
	"regexp"
	"strings"
)

// maxCrowd is the most patterns with the same ends that are compared with each
// other. The work grows with its square.
const maxCrowd = 100

// checkCovered warns of a rule whose every value goes to a sibling.
func (l *linter) checkCovered(rule *Rule) {
	c := choiceOf(rule)
	if all := c.exact[wildcard]; all != nil && rule == c.anyValue && !c.sourced {
		l.warnf(l.at(rule), "%s never matches, since %s (%s) takes every value: merge the two",
			quote(rule.label()), quote(all.label()), place{file: all.File, line: all.Line})
	}
	shape := rule.Value
	if e := l.regexes[rule.Regex]; e != nil {
		shape = e.prefix + wildcard + e.suffix
	}
	if !strings.Contains(shape, wildcard) || c.wildcards.crowd > maxCrowd {
		return
	}
	// Only a wildcard can take a wildcard, so what fits the shape fits all its values.
	if first := c.wildcards.first(shape); first != nil && first.Index < rule.Index && first.Regex == "" {
		l.warnf(l.at(rule), "%s never matches, since %s (%s) fits the same values first: move it up, or remove it",
			quote(rule.label()), quote(first.label()), place{file: first.File, line: first.Line})
	}
}

// regexMarks leaves out a bare ".*", which is usual in the likes of "10.0.0.*".
var regexMarks = regexp.MustCompile(`^\^|^\.[*+]$|/\.[*+]|\\[dw]|\[[^\]]+\][*+]`)

// checkLiteral warns of a value that was likely meant as another kind of matcher.
func (l *linter) checkLiteral(rule *Rule) {
	if strings.ContainsAny(rule.Value, `^*+\`) && regexMarks.MatchString(rule.Value) {
		l.warnf(l.at(rule), `value %s is plain text, in which only * is special: did you mean "regex"?`, quote(rule.Value))
	}
	// Other keys, such as Envoy's masked_remote_address, do have networks as values.
	if rule.Key == "remote_address" && rule.Domain.Source(rule.Key) == nil && strings.Contains(rule.Value, "/") {
		if _, ok := parseNetwork(rule.Value); ok {
			l.warnf(l.at(rule), `value %s is plain text, and matches no address in that network: did you mean "cidr"?`, quote(rule.Value))
		}
	}
}

// checkShadow warns of a trial that would refuse real calls.
func (l *linter) checkShadow(rule *Rule) {
	if len(rule.Limits) == 0 || rule.Shadow {
		return
	}
	for above := rule.Parent; above != nil; above = above.Parent {
		if above.Shadow && len(above.Limits) == 0 {
			l.warnf(l.at(above), "shadow_mode has no effect on %s, which has no limit, and children do not inherit it: "+
				"put it beside each rate_limit", quote(above.Path()))
		}
	}
}

// A replacement is an entry of replaces, until all names are known.
type replacement struct {
	name domainKey
	at   place
}

func (l *linter) checkReplacements() {
	named := map[domainKey]bool{}
	for _, rule := range l.set.rules {
		for _, name := range rule.Names {
			named[domainKey{rule.Domain, name}] = true
		}
		for i := range rule.Limits {
			named[domainKey{rule.Domain, rule.Limits[i].Name}] = true
		}
	}
	for _, r := range l.replacements {
		if !named[r.name] {
			l.warnf(l.revisit(r.at), "no limit of this domain is named %s, so nothing is replaced: give one that name, or remove this",
				quote(r.name.key))
		}
	}
}
