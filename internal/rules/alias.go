package rules

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// maxExpanded bounds the work that aliases can ask for. It leaves room for
	// maxRules rules, each with a limit.
	maxExpanded = 256 << 20
	// nodeOverhead is what a node counts for beside its text.
	nodeOverhead = 8
	// measuring marks an anchor whose size is not known yet.
	measuring = -1
)

// withinExpansionLimit measures a document without expanding it. Once it has
// passed, following its aliases is sure to end.
func (p *parser) withinExpansionLimit(root *yaml.Node) bool {
	p.measure(root)
	// Building rules only to find too many would let a small file take much memory.
	if !p.stopped && len(p.sizes) > 0 && len(p.set.rules)+p.countRules(root, map[*yaml.Node]int{}) > maxRules {
		p.stopAtMaxRules(root)
	}
	return !p.stopped
}

// countRules counts the rules beneath a document or a rule, each list once.
func (p *parser) countRules(n *yaml.Node, counts map[*yaml.Node]int) int {
	if n.Kind != yaml.MappingNode {
		return 0
	}
	for _, kv := range p.pairs(n, replace) {
		if kv.key.Value != "descriptors" || kv.value.Kind != yaml.SequenceNode {
			continue
		}
		if _, known := counts[kv.value]; !known {
			for _, item := range kv.value.Content {
				counts[kv.value] += 1 + p.countRules(follow(item), counts)
			}
		}
		return counts[kv.value]
	}
	return 0
}

func (p *parser) stopAtMaxRules(at *yaml.Node) {
	p.stopf(at, "rules pass the limit of %d after YAML aliases expand", maxRules)
}

func (p *parser) measure(n *yaml.Node) {
	before := p.expanded
	if n.Anchor != "" {
		p.sizes[n] = measuring
	}
	p.expanded += nodeOverhead + len(n.Value)
	if n.Kind == yaml.AliasNode {
		if p.sizes[n.Alias] == measuring {
			p.stopf(n, "alias %s is inside its own anchor, so it never ends", quote(n.Value))
		}
		p.expanded += p.sizes[n.Alias]
	}
	if p.expanded > maxExpanded {
		p.stopf(n, "rules pass the limit of %d MiB after YAML aliases expand (room for %d rules)", maxExpanded>>20, maxRules)
	}
	for _, child := range n.Content {
		if p.stopped {
			return
		}
		p.measure(child)
	}
	if n.Anchor != "" {
		p.sizes[n] = p.expanded - before
	}
}

// follow returns what an alias stands for, and any other node as it is.
func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// A pair is a key of a map and its value, aliases followed.
type pair struct {
	key, value *yaml.Node
	merged     bool // it came through a merge key
}

// pairs lists a map's pairs, each key once. As in envoyproxy/ratelimit, they
// apply from top to bottom, merge keys too; settle says what value results when
// a key comes again.
func (p *parser) pairs(mapping *yaml.Node, settle func(earlier, later *yaml.Node) *yaml.Node) []pair {
	all := p.appendPairs(make([]pair, 0, len(mapping.Content)/2), mapping, false)
	unique, places := all[:0], map[string]int{}
	for _, next := range all {
		i, seen := places[next.key.Value]
		if !seen {
			places[next.key.Value] = len(unique)
			unique = append(unique, next)
			continue
		}
		if earlier := unique[i]; !earlier.merged {
			p.warnOverridden(earlier, next)
		}
		next.value = settle(unique[i].value, next.value)
		unique[i] = next
	}
	return unique
}

func (p *parser) warnOverridden(earlier, later pair) {
	if later.merged {
		p.warnf(earlier.key, `%s is overridden by the merge below it: put "<<" first`, quote(earlier.key.Value))
		return
	}
	p.warnf(later.key, "%s repeats line %d and overrides it: remove one", quote(later.key.Value), earlier.key.Line)
}

func (p *parser) appendPairs(pairs []pair, mapping *yaml.Node, merged bool) []pair {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := follow(mapping.Content[i]), follow(mapping.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			p.errorf(key, "a key must be text, not %s", found(key))
		case key.Tag != mergeTag:
			pairs = append(pairs, pair{key: key, value: value, merged: merged})
		case value.Kind == yaml.SequenceNode:
			// In a list of maps to merge, the first wins.
			for _, item := range slices.Backward(value.Content) {
				pairs = p.appendMerged(pairs, follow(item))
			}
		default:
			pairs = p.appendMerged(pairs, value)
		}
	}
	return pairs
}

func (p *parser) appendMerged(pairs []pair, source *yaml.Node) []pair {
	if !p.expect(source, yaml.MappingNode, "<<", "a map or a list of maps") {
		return pairs
	}
	return p.appendPairs(pairs, source, true)
}

// replace settles a repeated key for its later value.
func replace(_, later *yaml.Node) *yaml.Node { return later }

// overlay is like replace, but lays one map over another, so that a rule can
// merge another and change a part of its rate_limit.
func overlay(earlier, later *yaml.Node) *yaml.Node {
	if earlier.Kind != yaml.MappingNode || later.Kind != yaml.MappingNode {
		return later
	}
	// The result is a map of merge keys. It stays flat however often the key repeats.
	const overlaid = yaml.Style(1 << 31) // no parsed node has it
	merge := &yaml.Node{Kind: yaml.ScalarNode, Tag: mergeTag}
	layers := []*yaml.Node{merge, earlier}
	if earlier.Style == overlaid {
		layers = earlier.Content
	}
	both := *later
	both.Style, both.Content = overlaid, append(layers, merge, later)
	return &both
}
