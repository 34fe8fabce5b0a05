package rules

import (
	"regexp"
	"slices"
	"strings"
)

const wildcard = "*"

// A wildcardIndex files patterns by the text before their first wildcard, then
// by the text after their last. Only patterns that agree with a value at both
// ends are tried against it. A regex is filed by its literal ends likewise.
type wildcardIndex struct {
	prefixes affixes[affixes[[]pattern]]
	crowd    int // the most patterns that agree at both ends
}

// A pattern is what remains of a wildcard value once its ends have matched.
type pattern struct {
	inner []string
	regex *regexp.Regexp // in place of inner, and for the whole value
	rule  *Rule
}

// affixes maps the ends of patterns. It knows their lengths, which tell where
// to cut a value for a look-up.
type affixes[V any] struct {
	lengths []int // ascending
	byText  map[string]*V
}

func (a *affixes[V]) at(text string) *V {
	addLength(&a.lengths, len(text))
	return ensure(&a.byText, text)
}

// addLength keeps lengths ascending, and each once.
func addLength(lengths *[]int, n int) {
	if i, found := slices.BinarySearch(*lengths, n); !found {
		*lengths = slices.Insert(*lengths, i, n)
	}
}

func (w *wildcardIndex) addWildcard(rule *Rule) {
	parts := strings.Split(rule.Value, wildcard)
	last := len(parts) - 1
	w.add(parts[0], parts[last], pattern{inner: parts[1:last], rule: rule})
}

func (w *wildcardIndex) add(prefix, suffix string, p pattern) {
	patterns := w.prefixes.at(prefix).at(suffix)
	*patterns = append(*patterns, p)
	w.crowd = max(w.crowd, len(*patterns))
}

// first returns the earliest rule that matches value, or nil.
func (w *wildcardIndex) first(value string) *Rule {
	var best *Rule
	for _, n := range w.prefixes.lengths {
		if n > len(value) {
			break
		}
		if suffixes := w.prefixes.byText[value[:n]]; suffixes != nil {
			best = firstBySuffix(suffixes, value, value[n:], best)
		}
	}
	return best
}

// firstBySuffix returns the earliest of best and the rules that match value,
// of which rest follows their prefix.
func firstBySuffix(suffixes *affixes[[]pattern], value, rest string, best *Rule) *Rule {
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
			if p.matches(value, rest[:cut]) {
				best = p.rule
			}
		}
	}
	return best
}

// matches takes each part as early as it can, which leaves the most for the
// next, so it never has to go back.
func (p pattern) matches(value, middle string) bool {
	if p.regex != nil {
		return p.regex.MatchString(value)
	}
	for _, part := range p.inner {
		var found bool
		if _, middle, found = strings.Cut(middle, part); !found {
			return false
		}
	}
	return true
}
