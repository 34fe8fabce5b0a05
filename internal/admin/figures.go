package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/stats"
)

// The most rows of each kind in an Overview. A node tells its peers of more,
// since what is middling on every node may lead over the cluster.
const (
	maxRules, maxRefused, maxUnmatched = 200, 20, 20
	toldFactor                         = 3
)

const (
	// Rates are taken over rateSpan where a tally that old exists, and never over
	// less than leastSpan or more than mostSpan.
	rateSpan, leastSpan, mostSpan = time.Second, 250 * time.Millisecond, 5 * time.Second
)

// figures is what one node tells another of itself. It crosses NATS, so it holds no
// caller's value, and only digests of rules' paths, which may name a credential.
type figures struct {
	Node NodeView
	// Cold is set when nobody has asked for so long that there are no rates.
	Cold      bool
	Rules     map[string]Rates // by ruleID
	Refused   []ClientView     // with a ruleID for Rule, and no Entries
	Unmatched []UnmatchedView  // with keys alone
	Faults    []string
}

// A reading is a node's figures, and what it keeps to itself.
type reading struct {
	figures
	rules              map[string]stats.Series // by ruleID
	refused, unmatched []stats.Sample
}

// A tally is the counters that rates come from, at one moment.
type tally struct {
	at                  time.Time
	rules               map[string]stats.Series
	crowded, domainless uint64
}

// A reader takes readings of its own node.
type reader struct {
	sources Sources

	mu                      sync.Mutex
	tallies                 []tally // oldest first
	crowdedAt, domainlessAt time.Time
}

func ruleID(labels stats.Labels) string {
	sum := sha256.Sum256([]byte(labels.Domain + "\n" + labels.Rule))
	return hex.EncodeToString(sum[:8])
}

func clientID(keys []counter.Key) string {
	var id []byte
	for _, key := range keys {
		id = hex.AppendEncode(id, key[:])
	}
	return string(id)
}

func (r *reader) read() reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, now := r.sources, time.Now()
	decisions, table := s.Decisions(), s.Table()
	latest := tally{
		at: now, rules: make(map[string]stats.Series, len(decisions.Rules)),
		crowded: table.Evicted + table.Overflowed + table.Unmerged, domainless: s.Doors().Faults["no_authz_domain"],
	}
	for _, series := range decisions.Rules {
		latest.rules[ruleID(series.Labels)] = series
	}
	base := r.baseFor(latest)
	if latest.crowded > base.crowded {
		r.crowdedAt = now
	}
	if latest.domainless > base.domainless {
		r.domainlessAt = now
	}

	own := reading{
		rules:   latest.rules,
		refused: s.Samples.Refused(now, toldFactor*maxRefused), unmatched: s.Samples.Unmatched(now, toldFactor*maxUnmatched),
	}
	cluster := s.Cluster()
	own.Node = NodeView{
		ID: cluster.Self, State: stateOf(s, cluster), Version: s.Version, RulesVersion: s.Rules().Version(),
		SkewSeconds: cluster.Skew.Seconds(), Keys: table.Keys, Bytes: table.Bytes, MaxBytes: table.MaxBytes,
	}
	if own.Cold = now.Sub(base.at) < leastSpan; !own.Cold {
		own.Rules, own.Node.Rates = latest.since(base)
	}
	for _, client := range own.refused {
		own.Refused = append(own.Refused, ClientView{
			ID: clientID(client.Keys), Domain: client.Domain, Rule: ruleID(client.Labels), Refusals: client.Count, Last: client.Last.UTC(),
		})
	}
	for _, kind := range own.unmatched {
		view := UnmatchedView{Domain: stats.Label(kind.Domain), Count: kind.Count, Entries: []EntryView{}}
		for _, entry := range kind.Entries {
			view.Entries = append(view.Entries, EntryView{Key: stats.Label(entry.Key), Masked: true})
		}
		own.Unmatched = append(own.Unmatched, view)
	}
	own.Faults = r.faults(now, decisions, cluster)
	return own
}

func stateOf(s Sources, cluster Cluster) string {
	switch {
	case s.Stopping():
		return "stopping"
	case cluster.Minority:
		return "minority"
	case cluster.CatchingUp || !s.Ready():
		return "catching up"
	}
	return "ready"
}

// baseFor returns the tally to measure latest against, which is latest if there is no other.
func (r *reader) baseFor(latest tally) tally {
	age := func(i int) time.Duration { return latest.at.Sub(r.tallies[i].at) }
	if len(r.tallies) == 0 || age(len(r.tallies)-1) >= leastSpan {
		r.tallies = append(r.tallies, latest)
	}
	for len(r.tallies) > 1 && (age(0) > mostSpan || age(1) >= rateSpan) {
		r.tallies = slices.Delete(r.tallies, 0, 1)
	}
	return r.tallies[0]
}

// since returns the rates of the busiest rules, and those of all rules together.
func (t tally) since(base tally) (busiest map[string]Rates, total Rates) {
	seconds := t.at.Sub(base.at).Seconds()
	// A rule that a reload took away and brought back starts again from zero.
	rate := func(now, before uint64) float64 { return float64(now-min(before, now)) / seconds }
	busiest = map[string]Rates{}
	for id, series := range t.rules {
		before := base.rules[id]
		rates := Rates{rate(series.Allowed, before.Allowed), rate(series.Refused, before.Refused), rate(series.Shadowed, before.Shadowed)}
		if rates.sum() > 0 {
			busiest[id], total = rates, total.plus(rates)
		}
	}
	ids := slices.SortedFunc(maps.Keys(busiest), func(a, b string) int { return cmp.Compare(busiest[b].sum(), busiest[a].sum()) })
	for _, id := range ids[min(len(ids), toldFactor*maxRules):] {
		delete(busiest, id)
	}
	return busiest, total
}

func (r Rates) sum() float64 { return r.Allowed + r.Refused + r.Shadowed }

func (r Rates) plus(other Rates) Rates {
	return Rates{r.Allowed + other.Allowed, r.Refused + other.Refused, r.Shadowed + other.Shadowed}
}
