package rules

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxRegexSteps bounds the memory of all regexes: a few bytes, such as a{1000},
// can compile to many steps.
const maxRegexSteps = 2_000_000

// An expression is a compiled regex, and the text that all its matches begin and end with.
type expression struct {
	whole          *regexp.Regexp
	prefix, suffix string
}

func readRegex(p *parser, d *ruleDraft, kv pair) {
	text := kv.value.Value
	switch {
	case text == "" || isNull(kv.value):
		p.invalid(kv, "want an expression, in quotes if it starts with a bracket")
	case p.regexes[text] == nil:
		p.regexes[text] = p.compile(kv)
		fallthrough
	default:
		d.regex = p.regexes[text]
	}
	// Escaped, it has no wildcard, and so is the pattern of no other kind of rule.
	d.Regex, d.pattern, d.broken = text, "~"+url.QueryEscape(text), d.regex == nil
}

func (p *parser) compile(kv pair) *expression {
	// A dot takes a line break too, or a caller could slip past a rule with one.
	tree, err := syntax.Parse(kv.value.Value, syntax.Perl|syntax.DotNL)
	var whole *regexp.Regexp
	if err == nil {
		if p.regexSteps += steps(tree); p.regexSteps > maxRegexSteps {
			p.stopf(kv.value, "regexes pass the limit of %d steps in all", maxRegexSteps)
			return nil
		}
		whole, err = regexp.Compile(`\A(?:` + tree.String() + `)\z`)
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		p.invalid(kv, fmt.Sprintf("%s in %s: want RE2 syntax", fault.Code, quote(fault.Expr)))
		return nil
	}
	parts := []*syntax.Regexp{tree}
	if tree.Op == syntax.OpConcat {
		parts = slices.DeleteFunc(tree.Sub, func(part *syntax.Regexp) bool {
			return part.Op == syntax.OpBeginText || part.Op == syntax.OpEndText
		})
	}
	e := &expression{whole: whole}
	if len(parts) > 0 {
		e.prefix = literal(parts[0])
	}
	if len(parts) > 1 {
		e.suffix = literal(parts[len(parts)-1])
	}
	return e
}

// literal returns the only text that part matches, or "".
func literal(part *syntax.Regexp) string {
	// The replacement character also matches any byte that is not UTF-8.
	if part.Op != syntax.OpLiteral || part.Flags&syntax.FoldCase != 0 || slices.Contains(part.Rune, utf8.RuneError) {
		return ""
	}
	return string(part.Rune)
}

// steps estimates the size of a regex once it is compiled.
func steps(tree *syntax.Regexp) int {
	n := 1 + len(tree.Rune)
	for _, part := range tree.Sub {
		n += steps(part) * max(1, tree.Min, tree.Max)
	}
	return n
}
