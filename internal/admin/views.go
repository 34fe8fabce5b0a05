package admin

import (
	"time"

	"extauthz/internal/adaptive"
)

// Overview is a whole cluster at one moment: GET /api/v1/status. Its text may be
// clients', and is printable UTF-8 of bounded length. Lists are never null.
type Overview struct {
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	// Nodes has the one that answers first.
	Nodes []NodeView `json:"nodes"`
	// Rules has those with a limit, busiest first, up to a bound.
	Rules []RuleView        `json:"rules"`
	Loads []adaptive.Status `json:"loads"`
	// Refused has the clients that were refused most in the last few minutes.
	Refused []ClientView `json:"refused"`
	// Unmatched has the kinds of descriptor that met no limit most often.
	Unmatched []UnmatchedView `json:"unmatched"`
	// Faults says, a sentence each, what is wrong with the set-up and how to mend it.
	Faults []string `json:"faults"`
}

// NodeView is one member of the cluster.
type NodeView struct {
	ID string `json:"id"`
	// State is "ready", "catching up", "minority", "stopping" or "silent".
	State   string `json:"state"`
	Version string `json:"version"`
	// RulesVersion differs between nodes while a change rolls out.
	RulesVersion string `json:"rules_version"`
	// Lag is the round trip to it from the node that answers, or how long it has been silent.
	LagSeconds  float64 `json:"lag_seconds"`
	SkewSeconds float64 `json:"skew_seconds"`
	Keys        int64   `json:"keys"`
	Bytes       int64   `json:"bytes"`
	MaxBytes    int64   `json:"max_bytes"`
	Rates
}

// Rates is decisions a second, over about the last second.
type Rates struct {
	Allowed float64 `json:"allowed"`
	Refused float64 `json:"refused"`
	// Shadowed would have been refused but for shadow mode.
	Shadowed float64 `json:"shadowed"`
}

// RuleView is one rule, over the whole cluster.
type RuleView struct {
	Domain string `json:"domain"`
	Rule   string `json:"rule"`
	// Limits describes each as /rlconfig does.
	Limits []string `json:"limits"`
	Rates
}

// ClientView is one descriptor that is being refused.
type ClientView struct {
	// ID names its counts. POST /api/v1/reset with {"id": ID} resets them on every node.
	ID     string `json:"id"`
	Domain string `json:"domain"`
	Rule   string `json:"rule"`
	// Entries is empty if the node that answers has never seen the values.
	Entries  []EntryView `json:"entries"`
	Refusals uint64      `json:"refusals"`
	Last     time.Time   `json:"last"`
}

// EntryView is one level of a descriptor. A caller's value is Masked, and then
// a short digest of it, unless the request says ?reveal=true.
type EntryView struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Masked bool   `json:"masked"`
}

// UnmatchedView is a kind of descriptor that met no limit, with its latest example.
type UnmatchedView struct {
	Domain  string      `json:"domain"`
	Entries []EntryView `json:"entries"`
	// Reason says where matching stopped and what came closest, without the caller's values.
	Reason string `json:"reason"`
	Count  uint64 `json:"count"`
}
