package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"extauthz/internal/meter"
	"extauthz/internal/rules"
	"extauthz/internal/source"
)

// A target says what a kind of proxy cannot do. Each reason is empty if it can.
type target struct {
	name                               string
	noClaims, noPrincipal, noStreamEnd string
	// noLog says why it cannot log a cluster, given one that it logs already, if any.
	noLog func(cluster, logged string) string
}

func (t target) lacks(input string) bool {
	return t.noClaims != "" && strings.HasPrefix(input, source.Claim) || t.noPrincipal != "" && input == source.Principal
}

// obstacles lists the reasons why the target cannot enforce a rule.
func (t target) obstacles(rule *rules.Rule, logged string) (reasons []string) {
	add := func(need, reason string) {
		if text := need + ", " + reason; reason != "" && !slices.Contains(reasons, text) {
			reasons = append(reasons, text)
		}
	}
	for level := rule; level != nil; level = level.Parent {
		key := fmt.Sprintf("key %q", level.Key)
		switch from := rule.Domain.Source(level.Key); {
		case from == nil:
			add(key+" has no source", "so add it to `sources`")
		case from.Part == rules.FromClaim:
			add(key+" comes from a claim", t.noClaims)
		case from.Part == rules.FromPrincipal:
			add(key+" comes from a client certificate", t.noPrincipal)
		}
	}
	for _, limit := range rule.Limits {
		if limit.Algorithm == meter.Concurrent {
			add("`concurrent` frees a slot when the stream ends", t.noStreamEnd)
		}
		if limit.Cost.Part == rules.FromResponseHeader {
			add("a cost from the response is charged when the stream ends", t.noStreamEnd)
		}
		if cluster := measuredCluster(limit); cluster != "" {
			add(fmt.Sprintf("load %q measures the cluster %q", limit.Adaptive.Load.Name, cluster), t.noLog(cluster, logged))
			logged = cmp.Or(logged, cluster)
		}
	}
	return reasons
}
