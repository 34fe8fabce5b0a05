package rules

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag   = "!!null"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	binaryTag = "!!binary"
	mergeTag  = "!!merge"
)

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == nullTag }

func isQuoted(n *yaml.Node) bool {
	return n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

// quote makes a file's text fit for a message.
func quote(text string) string {
	const longest = 80
	// A URL in the wrong place may hold a password or a token.
	if scheme, rest, _ := strings.Cut(text, "://"); strings.ContainsAny(rest, "@?") {
		text = scheme + "://..."
	}
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}

// found says what a node is, for a message.
func found(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a map"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return quote(n.Value)
}

// expect reports whether a node is of the wanted kind, and complains if not.
func (p *parser) expect(n *yaml.Node, kind yaml.Kind, subject, want string) bool {
	if n.Kind != kind {
		p.errorf(n, "%s is %s: want %s", subject, found(n), want)
	}
	return n.Kind == kind
}

// invalid complains about a pair's value.
func (p *parser) invalid(kv pair, fix string) {
	p.errorf(kv.value, "%s is %s: %s", kv.key.Value, found(kv.value), fix)
}

// items returns the entries of a list, aliases followed.
func (p *parser) items(kv pair, want string) []*yaml.Node {
	if !p.expect(kv.value, yaml.SequenceNode, kv.key.Value, want) {
		return nil
	}
	items := make([]*yaml.Node, len(kv.value.Content))
	for i, item := range kv.value.Content {
		items[i] = follow(item)
	}
	return items
}

// text returns a scalar as it is spelt, so 007 is not 7 and yes is not true.
func (p *parser) text(kv pair) string {
	p.expect(kv.value, yaml.ScalarNode, kv.key.Value, "text, in quotes if it starts with a bracket")
	return kv.value.Value
}

// bytes is like text, but also takes !!binary, for what is not UTF-8.
func (p *parser) bytes(kv pair) string {
	text := p.text(kv)
	if text != "" && kv.value.Tag == binaryTag && kv.value.Decode(&text) != nil {
		p.invalid(kv, "want base64 after !!binary")
	}
	return text
}

// asBool reads the booleans of YAML 1.1, which include yes and on.
func asBool(n *yaml.Node) (value, ok bool) {
	if n.Kind != yaml.ScalarNode || n.Style != 0 && n.Tag != boolTag {
		return false, false
	}
	err := n.Decode(&value)
	return value, err == nil
}

func (p *parser) boolean(kv pair) bool {
	value, ok := asBool(kv.value)
	if !ok {
		p.invalid(kv, "want true or false"+unquoteHint(kv.value))
	}
	return value
}

// number reads a whole number that is no less than least.
func (p *parser) number(kv pair, least uint64) (uint64, bool) {
	digits := strings.TrimPrefix(strings.ReplaceAll(kv.value.Value, "_", ""), "+")
	value, err := strconv.ParseUint(digits, 0, 64)
	if kv.value.Tag != intTag || err != nil || value < least {
		p.invalid(kv, "want a whole number from "+strconv.FormatUint(least, 10)+" to "+
			strconv.FormatUint(math.MaxUint64, 10)+unquoteHint(kv.value))
		return 0, false
	}
	if decimal, err := strconv.ParseUint(digits, 10, 64); err == nil && decimal != value {
		p.warnf(kv.value, "%s is octal and means %d: remove the leading zero", quote(kv.value.Value), value)
	}
	return value, true
}

func unquoteHint(n *yaml.Node) string {
	if isQuoted(n) {
		return ", without quotes"
	}
	return ""
}

// keyword returns the position of a value among names, in any letter case. It
// complains and returns -1 for any other value.
func (p *parser) keyword(kv pair, names []string) int {
	i := indexFold(names, kv.value.Value)
	if i < 0 {
		p.invalid(kv, suggest(kv.value.Value, names))
	}
	return i
}

func indexFold(names []string, text string) int {
	return slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
}
