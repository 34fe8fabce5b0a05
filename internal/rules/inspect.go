package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

// KeysBeneath lists, sorted, the keys of parent's children. A nil parent is the top level.
func (d *Domain) KeysBeneath(parent *Rule) []string {
	return slices.Sorted(maps.Keys(d.beneath(parent).byKey))
}

// Children lists, in file order, the children of parent that have a key.
func (d *Domain) Children(parent *Rule, key string) []*Rule {
	c := d.beneath(parent).byKey[key]
	if c == nil {
		return nil
	}
	list := slices.AppendSeq(slices.Collect(maps.Values(c.exact)), maps.Values(c.regexes))
	if c.networks != nil {
		list = slices.AppendSeq(list, maps.Values(c.networks.rules))
	}
	list = slices.DeleteFunc(append(list, c.absent, c.anyValue), func(r *Rule) bool { return r == nil })
	slices.SortFunc(list, func(a, b *Rule) int { return a.Index - b.Index })
	return list
}

// Hides returns the key-only sibling that a value would meet if r did not take it, or nil.
func (r *Rule) Hides() *Rule {
	if sibling := r.Domain.beneath(r.Parent).byKey[r.Key].anyValue; sibling != r {
		return sibling
	}
	return nil
}

// Flat returns a domain with d's sources and one unlimited rule for each, so that
// a request's descriptors there are the values of its sources.
func (d *Domain) Flat() *Domain {
	flat := &Domain{Name: d.Name, sources: d.sources, sourceByKey: d.sourceByKey, top: level{sources: d.sources}}
	for _, source := range d.sources {
		rule := &Rule{Domain: flat, Key: source.Key, Unlimited: true}
		choiceOf(rule).add(rule, nil)
	}
	return flat
}

// Place is where the rule is written, as file:line.
func (r *Rule) Place() string { return place{file: r.File, line: r.Line}.String() }

// MaskedPath is Path with digests for the values and patterns of secret keys,
// except for those that the reader knows already.
func (r *Rule) MaskedPath(known ...Entry) string {
	masked := *r
	if r.Domain.Secret(r.Key) {
		if r.Value != "" && !slices.Contains(known, Entry{r.Key, r.Value}) {
			masked.Value = Mask(r.Value)
		}
		if r.Regex != "" {
			masked.Regex = Mask(r.Regex)
		}
	}
	if r.Parent == nil {
		return masked.label()
	}
	return r.Parent.MaskedPath(known...) + " > " + masked.label()
}

// Mask returns the short digest that stands for a secret value.
func Mask(value string) string {
	sum := sha256.Sum256([]byte(value))
	return "sha256:" + hex.EncodeToString(sum[:4])
}

// Summary describes the limit without its overrides.
func (l Limit) Summary() string {
	l.overrides = nil
	return l.describe()
}

// Nearest returns the position of the option that text was likely meant to be, or -1.
func Nearest(text string, options []string) int {
	const longest = 256 // the work is quadratic
	text = strings.ToLower(text)
	best, least := -1, min(len(text)/4+2, len(text))
	for i, option := range options {
		if option = strings.ToLower(option); option == text {
			return i
		}
		if len(text) <= longest && max(len(text)-len(option), len(option)-len(text)) < least {
			if d := editDistance(text, option); d < least {
				best, least = i, d
			}
		}
	}
	return best
}
