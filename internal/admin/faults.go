package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"extauthz/internal/stats"
)

const (
	// faultLinger is how long a fault that calls give away outlasts the last of them.
	faultLinger = time.Minute
	// expiryNotice is short, since some authorities issue certificates for a day.
	expiryNotice = time.Hour
	maxNamed     = 5
)

// faults says what is wrong with this node.
func (r *reader) faults(now time.Time, decisions stats.Snapshot, cluster Cluster) (faults []string) {
	s := r.sources
	note := func(wrong bool, format string, args ...any) {
		if wrong {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	recent := func(at time.Time) bool { return now.Sub(at) < faultLinger }
	names := func(list []stats.Series, name func(stats.Series) string) (found []string) {
		for _, series := range list {
			if recent(series.Last) {
				found = append(found, name(series))
			}
		}
		return found
	}
	domains := names(decisions.UnknownDomains, func(s stats.Series) string { return `"` + s.Domain + `"` })
	inputs := names(decisions.MissingInputs, func(s stats.Series) string { return s.Input + " for " + s.Domain })

	note(s.Loads.failing.Load(), "The rule files have errors, so earlier rules are in force: run `extauthz check` on them.")
	note(domains != nil, "Calls pass unlimited because their domain has no rules (%s): match the filter's domain to the rules.", some(domains))
	note(recent(r.domainlessAt), "ext_authz calls pass unlimited because they find no one domain with sources: add sources, or set --authz-domain.")
	note(inputs != nil, "Limits are skipped because the proxy does not send an input (%s): run `extauthz generate` again and apply its output.", some(inputs))
	note(s.Leases().Unreleased, "Slots are freed only by expiry, because Envoy does not report the end of streams: run `extauthz generate` again and apply its output.")
	note(cluster.Minority, "Most peers are out of reach, so only this side's part of each limit is admitted: bring them back, or mend the network.")
	note(s.Reachable != nil && !s.Reachable(), "Neither NATS nor another node's server is reachable: check --nats or --join, and the log.")
	note(s.State != nil && !s.State().Saving, "Counts are not reaching the disk: see the log, and check --state.")
	note(recent(r.crowdedAt), "The table is full, so counts are dropped or shared: raise --max-memory.")
	if s.TLS != nil {
		tls := s.TLS()
		note(tls.Failing, "The TLS files cannot be used, so earlier ones are in force: see the log.")
		note(tls.Expiry.Sub(now) < expiryNotice, "The TLS certificate is valid only until %s: renew it.", tls.Expiry.UTC().Format(time.RFC3339))
	}
	return faults
}

// clusterFaults says each fault once, and names its nodes unless all have it.
func clusterFaults(nodes []NodeView, all []figures) []string {
	faults, where := []string{}, map[string][]string{}
	for _, f := range all {
		for _, fault := range f.Faults {
			if where[fault] == nil {
				faults = append(faults, fault)
			}
			where[fault] = append(where[fault], f.Node.ID)
		}
	}
	for i, fault := range faults {
		if len(where[fault]) < len(nodes) {
			faults[i] = "On " + some(where[fault]) + ": " + fault
		}
	}
	versions := map[string]bool{}
	for _, node := range nodes {
		if node.State != silent && node.RulesVersion != "" {
			versions[node.RulesVersion] = true
		}
	}
	if len(versions) > 1 {
		faults = append(faults, fmt.Sprintf("Nodes have different rules (%s): unless a change is rolling out, give them the same files.",
			some(slices.Collect(maps.Keys(versions)))))
	}
	return faults
}

// some lists the first few names in order.
func some(names []string) string {
	slices.Sort(names)
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}
