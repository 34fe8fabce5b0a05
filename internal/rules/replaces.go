package rules

import "go.yaml.in/yaml/v3"

// A replacesDraft is one entry of a limit's replaces.
type replacesDraft struct{ name string }

func readReplaces(p *parser, d *limitDraft, kv pair) {
	for _, item := range p.items(kv, "a list, such as [{name: default}]") {
		var entry replacesDraft
		if !p.expect(item, yaml.MappingNode, "the entry of replaces", "a map, such as {name: default}") ||
			!p.schema.replaces.read(p, &entry, item) {
			continue
		}
		switch entry.name {
		case "":
			p.errorf(item, "the entry of replaces has no name: give the name of the limit to cancel")
		case d.Name:
			p.errorf(item, "limit %s replaces itself: name another limit", quote(d.Name))
		default:
			d.Replaces = append(d.Replaces, entry.name)
			p.replacements = append(p.replacements, replacement{domainKey{d.rule.Domain, entry.name}, p.placeOf(item)})
		}
	}
}

func readReplacedName(p *parser, d *replacesDraft, kv pair) { d.name = p.text(kv) }
