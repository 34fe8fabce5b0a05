package sync

import (
	"sync/atomic"
	"time"

	"extauthz/internal/meter"
)

type totals struct {
	waits, late, rounds, dropped, fetches, malformed atomic.Uint64
}

// Stats is a snapshot of a node's place in its cluster.
type Stats struct {
	Self  meter.NodeID
	Peers []Peer
	// Skew is how far the node's wall clock is ahead of the cluster's time.
	Skew time.Duration
	// Behind is set while the node is fetching counts that it may lack.
	Behind bool
	// Minority is set while the node enforces only its side's part of each limit.
	Minority bool

	// Waits counts the calls that the node could not settle alone, and Late those
	// of them that it settled without its peers' answers.
	Waits, Late uint64
	// Rounds counts the rounds opened, and Dropped those never answered in full.
	Rounds, Dropped uint64
	// Fetches counts the times that the node began to copy a peer's table.
	Fetches uint64
	// Malformed counts the messages that could not be read.
	Malformed uint64
}

// Peer is another member of the cluster.
type Peer struct {
	// ID is zero for a member from before this node restarted, of which only the number is known.
	ID meter.NodeID
	// Live is unset once the peer is silent.
	Live  bool
	Heard time.Time
	// Skew includes the least delay of its messages, as if its clock were behind by that.
	Skew time.Duration
	// Rules is the version of its rules.
	Rules string
}

// Stats returns the node's peers and totals.
func (p *Protocol) Stats(now time.Time) Stats {
	t := &p.totals
	s := Stats{
		Self: p.self, Skew: p.alarms.Wall(now).Sub(p.At(now)), Behind: p.behind.Load(), Minority: p.table.View().Minority(),
		Waits: t.waits.Load(), Late: t.late.Load(), Rounds: t.rounds.Load(), Dropped: t.dropped.Load(),
		Fetches: t.fetches.Load(), Malformed: t.malformed.Load(),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, peer := range p.peers {
		info := Peer{ID: peer.id, Live: peer.live, Heard: peer.heard, Rules: peer.rules}
		if !peer.clock.taken.IsZero() {
			info.Skew = peer.clock.start.Sub(meter.Time(p.time.agreed.Load()))
		}
		s.Peers = append(s.Peers, info)
	}
	return s
}
