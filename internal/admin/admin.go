// Package admin shows a node to its operators: probes, metrics and the admin port.
//
// It reads snapshots when asked, so a node that nobody watches pays nothing
// for it. The price is that one page's figures are not from a single instant.
package admin

import (
	"sync/atomic"
	"time"

	"extauthz/internal/bus"
	"extauthz/internal/counter"
	"extauthz/internal/limiter"
	"extauthz/internal/rls"
	"extauthz/internal/rules"
	"extauthz/internal/state"
	"extauthz/internal/stats"
)

// Sources is where the figures come from. Each must be safe for concurrent use.
type Sources struct {
	Version, Commit string
	ClusterName     string

	Ready     func() bool
	Stopping  func() bool
	Rules     func() *rules.Set
	Loads     *Loads
	Decisions func() stats.Snapshot
	Doors     func() rls.Stats
	Table     func() counter.Stats
	Leases    func() limiter.LeaseStats
	Cluster   func() Cluster
	Governor  Governor
	Samples   *stats.Recorder
	Surveyor  *Surveyor
	// Reset gives back what was spent on some counts, and reports whether anything was.
	Reset func([]counter.Key) bool
	// TLS is nil where gRPC is in plaintext.
	TLS func() TLS
	// Bus and Reachable are nil for a node that runs alone.
	Bus       func() bus.Stats
	Reachable func() bool
	// State is nil for a node that keeps nothing on disk.
	State func() state.Stats
}

// Cluster is a node's place among its peers.
type Cluster struct {
	Self  string
	Skew  time.Duration
	Peers []Peer

	Live, Silent          int
	Minority, CatchingUp  bool
	Waits, Late           uint64
	Rounds, DroppedRounds uint64
	Fetches, Malformed    uint64
}

// Peer is another node, as gossip shows it.
type Peer struct {
	ID    string
	Live  bool
	Heard time.Time
	Skew  time.Duration
	Rules string
}

// TLS is the state of the gRPC port's certificate.
type TLS struct {
	Expiry time.Time
	// Failing is set while the files cannot be used, and earlier ones are in force.
	Failing bool
}

// Loads counts attempts to load the rules. Its zero value is ready.
type Loads struct {
	succeeded, failed atomic.Uint64
	failing           atomic.Bool
}

// Note counts one attempt.
func (l *Loads) Note(ok bool) {
	l.failing.Store(!ok)
	if ok {
		l.succeeded.Add(1)
	} else {
		l.failed.Add(1)
	}
}
