package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/spelling"
)

// Part is a part of an HTTP exchange that a value can come from.
type Part uint8

// The parts. Header, Query, Claim and ResponseHeader go with a name.
const (
	FromHeader Part = iota + 1
	FromQuery
	FromClaim
	FromPath
	FromMethod
	FromHost
	FromRemoteAddress
	FromPrincipal
	FromResponseHeader
)

// Origin is where a value comes from. A header's name is in lower case.
type Origin struct {
	Part Part
	Name string
}

// partNames ends with a dot those that go with a name.
var partNames = [...]string{
	FromHeader: "header.", FromQuery: "query.", FromClaim: "claim.", FromPath: "path", FromMethod: "method", FromHost: "host",
	FromRemoteAddress: "remote_address", FromPrincipal: "principal", FromResponseHeader: "response_header.",
}

// String returns what rule files write after "from".
func (o Origin) String() string { return partNames[o.Part] + o.Name }

// Source says how to get a key's value from an HTTP request.
type Source struct {
	Key string
	Origin
	// Templates applies to a path, in order.
	Templates []string
	// TrustedHops is the number of proxies in front of Envoy, for a remote address.
	TrustedHops int
	Lowercase   bool

	declared   place
	templates  spelling.Templates
	isTemplate map[string]bool
}

// Sources lists the domain's sources, in the order that the files declare them.
func (d *Domain) Sources() []*Source { return d.sources }

// Source returns the source of a key, or nil.
func (d *Domain) Source(key string) *Source { return d.sourceByKey[key] }

// Costs lists, each once, the origins of the costs of the domain's limits.
func (d *Domain) Costs() []Origin { return d.costs }

const maxTrustedHops = 64

// A sourceDraft is a source being read.
type sourceDraft struct {
	*Source
	hasFrom bool // even a wrong one
}

func readSources(p *parser, d *documentDraft, kv pair) {
	d.needsDomain = true
	if !p.expect(kv.value, yaml.MappingNode, "sources", "a map of keys, such as {client: {from: header.x-api-key}}") {
		return
	}
	for _, named := range p.appendPairs(nil, kv.value, false) {
		key := named.key.Value
		if first := d.domain.Source(key); first != nil {
			p.errorf(named.key, "duplicate source %s, first at %s: declare it once, and the whole domain has it",
				quote(key), first.declared)
			continue
		}
		draft := sourceDraft{Source: ensure(&d.domain.sourceByKey, key)}
		draft.Key, draft.declared = key, p.placeOf(named.key)
		d.domain.sources = append(d.domain.sources, draft.Source)
		if p.expect(named.value, yaml.MappingNode, "source "+quote(key), "a map, such as {from: header.x-api-key}") &&
			p.schema.source.read(p, &draft, named.value) && !draft.hasFrom {
			p.errorf(named.value, `source %s has no from: add one, such as "from: header.x-api-key"`, quote(key))
		}
	}
}

func readFrom(p *parser, d *sourceDraft, kv pair) {
	d.hasFrom = true
	d.Origin = p.origin(kv, FromHeader, FromQuery, FromClaim, FromPath, FromMethod, FromHost, FromRemoteAddress, FromPrincipal)
}

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	// Proxies list their inputs with commas between.
	otherName = regexp.MustCompile(`^[^\pC\pZ,]+$`)
)

// origin reads one of the allowed parts and its name, or complains and returns zero.
func (p *parser) origin(kv pair, allowed ...Part) Origin {
	kind, name, named := strings.Cut(kv.value.Value, ".")
	i := slices.IndexFunc(allowed, func(part Part) bool { return strings.EqualFold(strings.TrimSuffix(partNames[part], "."), kind) })
	if i < 0 || named != strings.HasSuffix(partNames[allowed[i]], ".") {
		var options []string
		for _, part := range allowed {
			options = append(options, strings.Replace(partNames[part], ".", ".NAME", 1))
		}
		p.invalid(kv, wantOneOf(options))
		return Origin{}
	}
	part := allowed[i]
	isHeader := part == FromHeader || part == FromResponseHeader
	if isHeader {
		name = strings.ToLower(name)
	}
	switch {
	case part == FromHeader && (name == "host" || strings.HasPrefix(name, ":")):
		p.invalid(kv, "Envoy keeps that apart from the headers: want host, path or method")
	case isHeader && !headerName.MatchString(name):
		p.invalid(kv, "want a header's name after the dot, such as x-api-key")
	case named && !otherName.MatchString(name):
		p.invalid(kv, "want a name after the dot, without spaces or commas")
	default:
		return Origin{part, name}
	}
	return Origin{}
}

// onlyFrom reports whether a source is from the part that an option needs, and complains if not.
func (p *parser) onlyFrom(part Part, d *sourceDraft, kv pair) bool {
	if d.Part != part && d.Part != 0 {
		p.errorf(kv.key, `%s goes only with "from: %s": remove it`, kv.key.Value, partNames[part])
	}
	return d.Part == part
}

func readLowercase(p *parser, d *sourceDraft, kv pair) {
	if d.Lowercase = p.boolean(kv); d.Part == FromHost || d.Part == FromRemoteAddress {
		p.warnf(kv.key, "lowercase has no effect on %s, which has no letter case: remove it", d.Origin)
	}
}

func readTrustedHops(p *parser, d *sourceDraft, kv pair) {
	if !p.onlyFrom(FromRemoteAddress, d, kv) {
		return
	}
	if hops, _ := p.number(kv, 0); hops <= maxTrustedHops {
		d.TrustedHops = int(hops)
	} else {
		p.invalid(kv, fmt.Sprintf("want the number of proxies in front of Envoy, at most %d", maxTrustedHops))
	}
}

// A costUse is a limit's cost, until the domain's sources are known.
type costUse struct {
	Origin
	domain *Domain
}

func readCost(p *parser, d *limitDraft, kv pair) {
	before := p.errors
	if !p.expect(kv.value, yaml.MappingNode, "cost", "a map, such as {from: header.x-cost}") ||
		!p.schema.cost.read(p, &d.Cost, kv.value) {
		return
	}
	use := costUse{d.Cost, d.rule.Domain}
	switch _, seen := p.costs[use]; {
	case d.Cost.Part == 0 && p.errors == before:
		p.errorf(kv.value, `cost has no from: add one, such as "from: header.x-cost"`)
	case d.Cost.Part != 0 && !seen:
		p.costs[use] = p.placeOf(kv.key)
		use.domain.costs = append(use.domain.costs, d.Cost)
	}
}

func readCostFrom(p *parser, cost *Origin, kv pair) {
	*cost = p.origin(kv, FromHeader, FromQuery, FromResponseHeader)
}

// linkSources joins rules and costs to the sources, which any file may declare.
func (p *parser) linkSources() {
	for _, rule := range p.set.rules {
		if source := rule.Domain.Source(rule.Key); source != nil && !choiceOf(rule).sourced {
			siblings := rule.Domain.beneath(rule.Parent)
			choiceOf(rule).sourced, siblings.sources = true, append(siblings.sources, source)
		}
	}
	for _, domain := range p.set.domains {
		for _, cost := range domain.costs {
			if len(domain.sources) == 0 {
				p.errorf(p.revisit(p.costs[costUse{cost, domain}]),
					`cost is read from the HTTP request, so it needs "sources": declare them, or have the proxy send hits_addend`)
			}
		}
	}
}
