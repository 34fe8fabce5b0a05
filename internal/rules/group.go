package rules

import "go.yaml.in/yaml/v3"

// Group returns the group that a key's value is a member of, or "".
func (d *Domain) Group(entry Entry) string { return d.groups[entry] }

// A group is some values of one key that are counted as one.
type group struct {
	key, name string
	declared  place
	members   []member
}

type member struct {
	value string
	at    place
}

// A groupName is unique over all domains.
type groupName struct {
	domain    *Domain
	key, name string
}

func readGroups(p *parser, d *documentDraft, kv pair) {
	d.needsDomain = true
	if !p.expect(kv.value, yaml.MappingNode, "groups", "a map of keys, such as {client: {acme: [acme-web, acme-app]}}") {
		return
	}
	for _, keyed := range p.appendPairs(nil, kv.value, false) {
		subject := "the entry of groups for key " + quote(keyed.key.Value)
		if p.expect(keyed.value, yaml.MappingNode, subject, "a map of groups, such as {acme: [acme-web, acme-app]}") {
			for _, named := range p.appendPairs(nil, keyed.value, false) {
				p.readGroup(groupName{d.domain, keyed.key.Value, named.key.Value}, named)
			}
		}
	}
}

// readGroup adds to a group, which may span files.
func (p *parser) readGroup(name groupName, kv pair) {
	g := ensure(&p.groups, name)
	if g.declared == (place{}) {
		g.key, g.name, g.declared = name.key, name.name, p.placeOf(kv.key)
		name.domain.groupList = append(name.domain.groupList, g)
	}
	if g.name == "" {
		p.errorf(kv.key, "the group has no name: give it one")
	}
	if !p.expect(kv.value, yaml.SequenceNode, "group "+quote(g.name), "a list of its members") {
		return
	}
	for _, item := range p.items(kv, "a list") {
		if item.Value == "" || isNull(item) {
			p.errorf(item, "the member is %s: want a value of key %s", found(item), quote(g.key))
			continue
		}
		g.members = append(g.members, member{p.bytes(pair{key: kv.key, value: item}), p.placeOf(item)})
	}
}

// linkGroups files the members, now that their sources are known. Members may
// be credentials, so messages give only their places.
func (p *parser) linkGroups(d *Domain) {
	d.groups = map[Entry]string{}
	places := map[Entry]place{}
	for _, g := range d.groupList {
		source := d.Source(g.key)
		for i := range g.members {
			m := &g.members[i]
			m.value = source.normal(m.value)
			entry := Entry{g.key, m.value}
			switch other, taken := d.groups[entry]; {
			case taken && other != g.name:
				p.errorf(p.revisit(m.at), "this member of %s is also in %s, at %s: a value can be in one group only",
					quote(g.name), quote(other), places[entry])
			case !source.yields(m.value):
				p.warnf(p.revisit(m.at), "this member of %s never matches: %s", quote(g.name), source.wants())
			}
			d.groups[entry], places[entry] = g.name, m.at
		}
	}
}
