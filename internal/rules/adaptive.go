package rules

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"extauthz/internal/meter"
)

// A loadEntry is a load's name and what the files have said of it so far. A
// limit may name a load that a later file declares.
type loadEntry struct {
	*Load
	declared place // zero until it is
	uses     []place
}

// A place is a position that outlives the reading of its file.
type place struct {
	file         string
	line, column int
}

func (at place) String() string { return fmt.Sprintf("%s:%d", quoteIfUnprintable(at.file), at.line) }

func (p *parser) placeOf(n *yaml.Node) place { return place{p.file, n.Line, n.Column} }

// revisit returns to a place, to report a problem there.
func (p *parser) revisit(at place) *yaml.Node {
	p.file = at.file
	return position(at.line, at.column)
}

func (p *parser) loadNamed(name string) *loadEntry {
	entry := p.loads[name]
	if entry == nil {
		entry = &loadEntry{Load: &Load{Name: name}}
		p.loads[name], p.loadOrder = entry, append(p.loadOrder, entry)
	}
	return entry
}

func readAdaptive(p *parser, d *limitDraft, kv pair) {
	if !p.expect(kv.value, yaml.MappingNode, "adaptive", "a map, such as {load: platform}") {
		return
	}
	d.Adaptive = &Adaptive{Priority: Normal}
	if p.schema.adaptive.read(p, d.Adaptive, kv.value) && d.Adaptive.Load == nil {
		p.errorf(kv.value, `adaptive has no load: add "load: NAME", with the name of the system to protect`)
	}
	if d.Period.Valid() && d.Period.Duration() >= meter.QuotaPeriod {
		p.warnf(kv.key, "adaptive would pace calls evenly over the whole %s: put it on a limit with a period under a day",
			d.Period)
	}
}

func readAdaptiveLoad(p *parser, a *Adaptive, kv pair) {
	entry := p.loadNamed(p.text(kv))
	a.Load = entry.Load
	if kv.value.Kind == yaml.ScalarNode && len(entry.uses) < maxProblems {
		entry.uses = append(entry.uses, p.placeOf(kv.value))
	}
}

func readFloor(p *parser, a *Adaptive, kv pair) { a.Floor, _ = p.percentage(kv) }

func readPriority(p *parser, a *Adaptive, kv pair) {
	a.Priority = oneOf(p, kv, []Priority{Low, Normal, High})
}

// checkLoadNames matches the loads that limits name with those that the files declare.
func (p *parser) checkLoadNames() {
	var declared []string
	for _, load := range p.set.loads {
		declared = append(declared, load.Name)
	}
	// After an error, the limit that names a load may not have been understood.
	sound := p.errors == 0
	for _, entry := range p.loadOrder {
		switch {
		case p.stopped:
			return
		case entry.declared == place{}:
			p.reportUnknownLoad(entry, declared)
		case len(entry.uses) == 0 && sound:
			p.warnf(p.revisit(entry.declared), `no limit names load %q, so it reduces nothing: add "adaptive: {load: %s}" to one`,
				entry.Name, entry.Name)
		}
	}
}

func (p *parser) reportUnknownLoad(entry *loadEntry, declared []string) {
	fix := `declare it under "load" at the top of a file`
	if len(declared) > 0 {
		fix = suggest(entry.Name, declared)
	}
	for _, use := range entry.uses {
		p.errorf(p.revisit(use), "unknown load %s: %s", quote(entry.Name), fix)
	}
}
