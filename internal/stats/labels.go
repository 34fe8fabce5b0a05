package stats

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"extauthz/internal/rules"
)

const (
	// maxText bounds a piece of a caller's text, and maxLabel a whole label.
	maxText, maxLabel = 64, 256
	// overridePrefix cannot start a rule's path, where a key with ">" is quoted.
	overridePrefix = "<override> "
	levelSeparator = " > "
)

// showsValues reports whether a rule has series for its callers' values.
func showsValues(rule *rules.Rule) bool {
	for level := rule; level != nil; level = level.Parent {
		if shown(rule, level) {
			return true
		}
	}
	return false
}

func shown(rule, level *rules.Rule) bool {
	return (rule.DetailedMetric || level.ValueToMetric) && !level.Shared
}

// disclosure spells out which of a rule's levels show values, and how. When a
// reload changes it, the series that were labelled the old way must go.
func disclosure(rule *rules.Rule) string {
	var levels []byte
	for level := rule; level != nil; level = level.Parent {
		switch {
		case !shown(rule, level):
			levels = append(levels, '-')
		case rule.Domain.Secret(level.Key):
			levels = append(levels, '#')
		default:
			levels = append(levels, 'v')
		}
	}
	return string(levels)
}

// descriptorSeries returns the series for the values that rule shows. total is the rule's own.
func (r *Recorder) descriptorSeries(total *series, rule *rules.Rule, entries []rules.Entry) *series {
	p := &r.descriptors
	if total == &r.rules.overflow {
		return p.overflow
	}
	hash := p.hash(p.hash(0, total.labels.Domain), total.labels.Rule)
	for i, level := len(entries)-1, rule; level != nil; i, level = i-1, level.Parent {
		if shown(rule, level) {
			hash = p.hash(hash, entries[i].Value)
		}
	}
	return p.find(hash, func() *series {
		labels := total.labels
		labels.Descriptor = describe(rule, entries)
		return &series{labels: labels, disclosure: disclosure(rule)}
	})
}

// describe lists the values that a rule shows, as in "client=acme > path=/a".
func describe(rule *rules.Rule, entries []rules.Entry) string {
	var levels []string
	for i, level := len(entries)-1, rule; level != nil; i, level = i-1, level.Parent {
		if !shown(rule, level) {
			continue
		}
		value := entries[i].Value
		if value != level.Value && rule.Domain.Secret(level.Key) {
			value = rules.Mask(value)
		}
		levels = append(levels, piece(level.Key)+"="+piece(value))
	}
	slices.Reverse(levels)
	return Label(strings.Join(levels, levelSeparator))
}

// overrideSeries goes by keys alone, since no rule has asked to show values.
func (r *Recorder) overrideSeries(domain *rules.Domain, entries []rules.Entry) *series {
	return r.overrides.find(r.overrides.hashKeys(domain, entries), func() *series {
		keys := make([]string, len(entries))
		for i, entry := range entries {
			keys[i] = piece(entry.Key)
		}
		return &series{labels: Labels{Domain: Label(domain.Name), Rule: Label(overridePrefix + strings.Join(keys, levelSeparator))}}
	})
}

// Label returns a copy of text that is safe as a label.
func Label(text string) string {
	if !printable(text) {
		text = quoted(text)
	}
	return strings.Clone(shorten(text, maxLabel))
}

// piece makes text safe as a part of a label, where it cannot pose as two.
func piece(text string) string {
	if !printable(text) || strings.ContainsAny(text, `>"`) {
		return quoted(text)
	}
	return shorten(text, maxText)
}

func quoted(text string) string { return strconv.Quote(shorten(text, maxText)) }

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// shorten cuts text at about size bytes. A digest keeps long texts apart.
func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(text[size]); i++ {
		size--
	}
	return text[:size] + "..." + rules.Mask(text)
}
