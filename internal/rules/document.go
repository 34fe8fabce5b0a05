package rules

import (
	"go.yaml.in/yaml/v3"

	"extauthz/internal/meter"
)

// A documentDraft holds what the top of a document says for the rules below.
type documentDraft struct {
	domain                *Domain
	algorithm             meter.Algorithm // 0 leaves it to each limit's period
	listsSecrets          bool
	hasLoads, needsDomain bool
}

func (p *parser) readDocument(root *yaml.Node) {
	if !p.expect(root, yaml.MappingNode, "the document", `a map with a "domain" and its "descriptors"`) {
		return
	}
	// Rules without a domain are still checked, under a nameless one.
	draft := documentDraft{domain: &Domain{}}
	understood := p.schema.document.read(p, &draft, root)
	// Loads belong to no domain, so a document of nothing else needs none.
	if draft.domain.Name == "" && understood && (draft.needsDomain || draft.listsSecrets || !draft.hasLoads) {
		p.errorf(root, `the document has no domain: add "domain: NAME", with the name that the proxy sends`)
	}
	if !draft.listsSecrets {
		draft.domain.secrets.byName = true
	}
}

func readDomain(p *parser, d *documentDraft, kv pair) {
	name := p.text(kv)
	if name == "" {
		return
	}
	if p.set.byName[name] == nil {
		domain := &Domain{Name: name}
		p.set.byName[name] = domain
		p.set.domains = append(p.set.domains, domain)
	}
	d.domain = p.set.byName[name]
}

func readDefaultAlgorithm(p *parser, d *documentDraft, kv pair) { d.algorithm = p.algorithm(kv) }

func readTopRules(p *parser, d *documentDraft, kv pair) {
	d.needsDomain = true
	p.readRules(kv, d, nil, 1)
}
