// Package generate writes the proxy configuration that a domain's rules need.
//
// The proxy sends raw parts of each request and the nodes derive the
// descriptors, so the output names no rule. It always carries lease release and
// the 403 mapping, which cost nothing while unused. It must be generated again
// only for a new source or cost, a longer max_delay or a new Envoy signal.
package generate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"extauthz/internal/limiter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// Options are those of every target.
type Options struct {
	// Domain may be empty where only one has sources.
	Domain  string
	Service []Address
	// Timeout is the allowance for a decision, besides any queueing.
	Timeout    time.Duration
	FailClosed bool
}

// A plan is what one domain asks of a proxy.
type plan struct {
	Options
	domain *rules.Domain
	// inputs are those that the rules need and the target can send.
	inputs   []string
	maxDelay time.Duration
	// measured is the Envoy cluster of some load, whose access log the nodes need.
	measured string
}

func newPlan(set *rules.Set, options Options, t target) (*plan, error) {
	domain, err := chooseDomain(set, options.Domain)
	if err != nil {
		return nil, err
	}
	p := &plan{Options: options, domain: domain}
	var faults []string
	for _, rule := range set.Rules() {
		if rule.Domain != domain || len(rule.Limits) == 0 && !rule.Unlimited {
			continue
		}
		for _, reason := range t.obstacles(rule, p.measured) {
			faults = append(faults, fmt.Sprintf("%s:%d: %s: %s", rule.File, rule.Line, rule.Path(), reason))
		}
		for _, limit := range rule.Limits {
			p.maxDelay = max(p.maxDelay, limit.MaxDelay)
			p.measured = cmp.Or(p.measured, measuredCluster(limit))
		}
	}
	if len(faults) > 0 {
		return nil, fmt.Errorf("%s cannot enforce these rules:\n%s", t.name, strings.Join(faults, "\n"))
	}
	p.inputs = slices.DeleteFunc(slices.Clone(source.Inputs(domain)), t.lacks)
	// One entry lists the inputs, and one may mark the end of the stream.
	if most := limiter.MaxEntries - 2; len(p.inputs) > most {
		return nil, fmt.Errorf("domain %q needs %d parts of a request, and a descriptor holds %d", domain.Name, len(p.inputs), most)
	}
	return p, nil
}

func chooseDomain(set *rules.Set, name string) (*rules.Domain, error) {
	const advice = "add `sources` to say where each key comes from, or write Envoy's actions by hand (docs/envoy.md)"
	if name != "" {
		switch domain := set.Domain(name); {
		case domain == nil:
			return nil, fmt.Errorf("the rules have no domain %q, only %q", name, names(set.Domains()))
		case len(domain.Sources()) == 0:
			return nil, fmt.Errorf("domain %q has no sources: %s", name, advice)
		default:
			return domain, nil
		}
	}
	switch found := withSources(set); len(found) {
	case 0:
		return nil, errors.New("the rules have no sources: " + advice)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("domains %q all have sources: choose one with --domain", names(found))
	}
}

func withSources(set *rules.Set) []*rules.Domain {
	return slices.DeleteFunc(slices.Clone(set.Domains()), func(d *rules.Domain) bool { return len(d.Sources()) == 0 })
}

func names(domains []*rules.Domain) (list []string) {
	for _, domain := range domains {
		list = append(list, domain.Name)
	}
	return list
}

func measuredCluster(limit rules.Limit) string {
	if limit.Adaptive == nil {
		return ""
	}
	return limit.Adaptive.Load.Cluster
}

// deadline is how long the proxy waits for a verdict. A node refuses a wait
// that would end within 5 ms or a tenth of it.
func (p *plan) deadline() time.Duration {
	if p.maxDelay == 0 {
		return p.Timeout
	}
	needed := p.maxDelay + p.Timeout
	margin := max(5*time.Millisecond, needed/9)
	return (needed + margin + time.Millisecond).Truncate(time.Millisecond)
}

// heading begins the comment at the top of the output.
func (p *plan) heading(target string) string {
	failure := "pass"
	if p.FailClosed {
		failure = "get a 500"
	}
	return fmt.Sprintf("Written by `extauthz generate %s` for the domain %q.\nRequests with no verdict within %v %s.",
		target, p.domain.Name, p.deadline(), failure)
}
