package rules

import (
	"regexp"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
)

// Nodes tell each other about every load and gauge many times a second.
const (
	maxLoads  = 256
	maxGauges = 64
)

// plainName is safe as it stands in a URL's path and a metric's label.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// A loadDraft is a load's signals being read.
type loadDraft struct {
	*Load
	hasSignal bool // even a wrong one
	unnamed   int  // queries so far that have no name
}

// An envoyDraft is a load's envoy map being read.
type envoyDraft struct {
	*Load
	hasTarget bool
}

func readLoads(p *parser, d *documentDraft, kv pair) {
	d.hasLoads = true
	if !p.expect(kv.value, yaml.MappingNode, "load", "a map of names, such as {platform: {requests_per_second: 2000}}") {
		return
	}
	for _, named := range p.appendPairs(nil, kv.value, false) {
		if p.stopped {
			return
		}
		p.readLoad(named)
	}
}

func (p *parser) readLoad(kv pair) {
	p.checkName(kv.key, "load")
	entry := p.loadNamed(kv.key.Value)
	if first := entry.declared; first != (place{}) {
		p.errorf(kv.key, "duplicate load %s, first at %s: declare it once, and any file may name it",
			quote(entry.Name), first)
		return
	}
	if len(p.set.loads) == maxLoads {
		p.stopf(kv.key, "loads pass the limit of %d", maxLoads)
		return
	}
	entry.declared, entry.Index = p.placeOf(kv.key), len(p.set.loads)
	p.set.loads = append(p.set.loads, entry.Load)

	draft, subject := loadDraft{Load: entry.Load}, "load "+quote(entry.Name)
	understood := isNull(kv.value) ||
		p.expect(kv.value, yaml.MappingNode, subject, "a map of signals, such as {requests_per_second: 2000}") &&
			p.schema.load.read(p, &draft, kv.value)
	if understood && !draft.hasSignal {
		p.errorf(kv.key, "%s has no signal: add requests_per_second, envoy, prometheus or push", subject)
	}
}

func (p *parser) checkName(name *yaml.Node, of string) {
	if !plainName.MatchString(name.Value) {
		p.errorf(name, `the name of a %s is %s: want up to 63 of A-Z, a-z, 0-9, "_", "-" and ".", with a letter or digit first`,
			of, found(name))
	}
}

func readCapacity(p *parser, d *loadDraft, kv pair) {
	d.hasSignal = true
	d.Capacity, _ = p.number(kv, 1)
}

func readEnvoy(p *parser, d *loadDraft, kv pair) {
	d.hasSignal = true
	draft, before := envoyDraft{Load: d.Load}, p.errors
	if !p.expect(kv.value, yaml.MappingNode, "envoy", "a map, such as {cluster: backend, latency_p95: 200ms}") ||
		!p.schema.envoy.read(p, &draft, kv.value) {
		return
	}
	if d.Cluster == "" && p.errors == before {
		p.errorf(kv.value, `envoy has no cluster: add "cluster: NAME", with Envoy's name for the upstream cluster`)
	}
	if !draft.hasTarget {
		p.errorf(kv.value, `envoy has no target: add one, such as "latency_p95: 200ms" or "error_rate: 5%%"`)
	}
}

func readCluster(p *parser, d *envoyDraft, kv pair) { d.Cluster = p.text(kv) }

func readLatencyTarget(p *parser, d *envoyDraft, kv pair) {
	d.hasTarget, d.LatencyP95 = true, p.duration(kv, time.Millisecond, "200ms")
}

func readErrorTarget(p *parser, d *envoyDraft, kv pair) {
	rate, ok := p.percentage(kv)
	if ok && (rate == 0 || rate == 1) {
		p.invalid(kv, "want more than 0% and less than 100%")
	}
	d.hasTarget, d.ErrorRate = true, rate
}

func readPushed(p *parser, d *loadDraft, kv pair) {
	if !p.expect(kv.value, yaml.MappingNode, "push", "a map of names and targets, such as {queue_depth: 500}") {
		d.hasSignal = true
		return
	}
	for _, named := range p.pairs(kv.value, replace) {
		d.hasSignal = true
		p.checkName(named.key, "signal")
		p.addGauge(d.Load, named.key, Gauge{Name: named.key.Value, Target: p.target(named.value)})
	}
}

func (p *parser) addGauge(load *Load, at *yaml.Node, gauge Gauge) {
	switch {
	case slices.Contains([]string{CapacitySignal, LatencySignal, ErrorSignal}, gauge.Name):
		p.errorf(at, "%q is the name of a built-in signal: choose another", gauge.Name)
	case slices.ContainsFunc(load.Gauges, func(g Gauge) bool { return g.Name == gauge.Name }):
		p.errorf(at, "load %s has two signals named %s: rename one", quote(load.Name), quote(gauge.Name))
	case len(load.Gauges) == maxGauges:
		p.stopf(at, "load %s passes the limit of %d queries and pushed values", quote(load.Name), maxGauges)
	default:
		load.Gauges = append(load.Gauges, gauge)
	}
}
