package rules

import (
	"slices"
	"strings"
)

const wildcard = "*"

// A wildcardIndex files patterns by the text before their first wildcard, then
// by the text after their last. Only patterns that agree with a value at both
// ends are tried against it.
type wildcardIndex struct {
	prefixes affixes[affixes[[]pattern]]
}

// A pattern is what remains of a wildcard value once its ends have matched.
type pattern struct {
	inner []string
	rule  *Rule
}

// affixes maps the ends of patterns. It knows their lengths, which tell where
// to cut a value for a look-up.
type affixes[V any] struct {
	lengths []int // ascending
	byText  map[string]*V
}

func (a *affixes[V]) at(text string) *V {
	if i, found := slices.BinarySearch(a.lengths, len(text)); !found {
		a.lengths = slices.Insert(a.lengths, i, len(text))
	}
	return ensure(&a.byText, text)
}

func (w *wildcardIndex) add(rule *Rule) {
	parts := strings.Split(rule.Value, wildcard)
	last := len(parts) - 1
	patterns := w.prefixes.at(parts[0]).at(parts[last])
	*patterns = append(*patterns, pattern{inner: parts[1:last], rule: rule})
}

// first returns the earliest rule that matches value, or nil.
func (w *wildcardIndex) first(value string) *Rule {
	var best *Rule
	for _, n := range w.prefixes.lengths {
		if n > len(value) {
			break
		}
		if suffixes := w.prefixes.byText[value[:n]]; suffixes != nil {
			best = firstBySuffix(suffixes, value[n:], best)
		}
	}
	return best
}

// firstBySuffix returns the earliest of best and the rules that match rest.
func firstBySuffix(suffixes *affixes[[]pattern], rest string, best *Rule) *Rule {
	for _, n := range suffixes.lengths {
		cut := len(rest) - n
		if cut < 0 {
			break
		}
		patterns := suffixes.byText[rest[cut:]]
		if patterns == nil {
			continue
		}
		for _, p := range *patterns {
			if best != nil && best.Index < p.rule.Index {
				break
			}
			if p.matches(rest[:cut]) {
				best = p.rule
			}
		}
	}
	return best
}

// matches takes each part as early as it can, which leaves the most for the
// next, so it never has to go back.
func (p pattern) matches(middle string) bool {
	for _, part := range p.inner {
		var found bool
		if _, middle, found = strings.Cut(middle, part); !found {
			return false
		}
	}
	return true
}
