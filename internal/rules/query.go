package rules

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	defaultInterval  = 5 * time.Second
	shortestInterval = 100 * time.Millisecond
)

// A queryDraft is one entry of a load's prometheus list, being read.
type queryDraft struct {
	Gauge
	address           *url.URL // nil unless it is valid
	hasURL, hasTarget bool
}

func readQueries(p *parser, d *loadDraft, kv pair) {
	items := p.items(kv, `a list, with "- " before each url`)
	d.hasSignal = d.hasSignal || len(items) > 0 || kv.value.Kind != yaml.SequenceNode
	for _, item := range items {
		if p.stopped || !p.expect(item, yaml.MappingNode, "the entry of prometheus", "a map of url, query and target") {
			continue
		}
		draft := queryDraft{Query: &Query{Interval: defaultInterval}}
		if p.schema.query.read(p, &draft, item) {
			p.checkQuery(&draft, item)
		}
		if draft.Name == "" {
			draft.Name = "prometheus"
			if d.unnamed++; d.unnamed > 1 {
				draft.Name += fmt.Sprint("_", d.unnamed)
			}
		}
		p.addGauge(d.Load, item, draft.Gauge)
	}
}

func (p *parser) checkQuery(d *queryDraft, at *yaml.Node) {
	q := d.Query
	if !d.hasURL {
		p.errorf(at, `the entry of prometheus has no url: add one, such as "url: http://prometheus:9090"`)
	}
	if strings.TrimSpace(q.Text) == "" {
		p.errorf(at, "the entry of prometheus has no query: add one in PromQL")
	}
	if !d.hasTarget {
		p.errorf(at, "the entry of prometheus has no target: add the value to keep the query under")
	}
	if (q.CertFile == "") != (q.KeyFile == "") {
		p.errorf(at, "cert_file and key_file go together: give both or neither")
	}
	if d.address == nil {
		return
	}
	if d.address.User != nil && q.TokenFile != "" {
		p.errorf(at, "the url has credentials, and so does bearer_token_file: remove one of them")
	}
	if d.address.Scheme == "http" && q.CAFile+q.CertFile != "" {
		p.warnf(at, "ca_file and cert_file have no effect with an http url: use https")
	}
}

// readURL never repeats the value in a message, since it may hold a password.
func readURL(p *parser, d *queryDraft, kv pair) {
	d.hasURL, d.Query.URL = true, kv.value.Value
	address, err := url.Parse(d.Query.URL)
	switch {
	// An "@" after the host is the rest of a password that has a "/", "?" or "#".
	case err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@"):
		p.errorf(kv.value, "url is malformed: want http://HOST:PORT, with any punctuation in a password percent-encoded")
	case address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		p.errorf(kv.value, "url must be http:// or https:// and a host, such as http://prometheus:9090")
	case strings.Contains(address.Path, "/api/v1/query"):
		p.errorf(kv.value, "url must be the server's own: remove /api/v1/query and what follows it")
	default:
		d.address = address
	}
}

func readQueryName(p *parser, d *queryDraft, kv pair) {
	p.checkName(kv.value, "signal")
	d.Name = kv.value.Value
}

func readQueryTarget(p *parser, d *queryDraft, kv pair) {
	d.hasTarget, d.Target = true, p.target(kv.value)
}

func readInterval(p *parser, d *queryDraft, kv pair) {
	d.Query.Interval = p.duration(kv, shortestInterval, "5s")
}

// queryText makes the reader of a text field.
func queryText(target func(*Query) *string) func(*parser, *queryDraft, pair) {
	return func(p *parser, d *queryDraft, kv pair) { *target(d.Query) = p.text(kv) }
}

// Server returns the URL without the parts that may hold credentials.
func (q *Query) Server() string {
	address, err := url.Parse(q.URL)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}
