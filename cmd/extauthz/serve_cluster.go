package main

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"extauthz/internal/adaptive"
	"extauthz/internal/admin"
	"extauthz/internal/meter"
	"extauthz/internal/sync"
)

// followEvery is how soon gRPC health and the log follow the node's state.
const followEvery = 50 * time.Millisecond

// follow reports the node's readiness, its peers and its leases until ctx ends.
func (s *server) follow(ctx context.Context) {
	var before sync.Stats
	ready, unreleased := false, false
	for ticks := time.Tick(followEvery); ; {
		if now := s.node.Ready(); now != ready {
			ready = now
			s.setReady(ready)
			s.log.Info("readiness changed", "ready", ready)
		}
		after := s.node.Stats(time.Now())
		logClusterChange(s.log, before, after)
		before = after
		unreleased = logUnreleased(s.log, unreleased, s.leases().Unreleased)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// logClusterChange writes one line for each kind of change, however many peers it took in.
func logClusterChange(log *slog.Logger, before, after sync.Stats) {
	wasLive := make(map[meter.NodeID]bool, len(before.Peers))
	for _, peer := range before.Peers {
		wasLive[peer.ID] = peer.Live
	}
	var joined, returned, silent []meter.NodeID
	for _, peer := range after.Peers {
		live, known := wasLive[peer.ID]
		delete(wasLive, peer.ID)
		switch {
		case peer.Live && !known:
			joined = append(joined, peer.ID)
		case peer.Live && !live:
			returned = append(returned, peer.ID)
		case !peer.Live && (live || !known):
			silent = append(silent, peer.ID)
		}
	}
	now := clusterSnapshot(after)
	report := func(write func(string, ...any), message string, peers []meter.NodeID) {
		if len(peers) == 0 {
			return
		}
		names := make([]string, len(peers))
		for i, id := range peers {
			names[i] = nodeName(id)
		}
		write(message, "peers", names, "live", now.Live, "silent", now.Silent)
	}
	report(log.Info, "peers joined", joined)
	report(log.Info, "silent peers are back", returned)
	report(log.Warn, "peers fell silent", silent)
	report(log.Info, "peers left", slices.Sorted(maps.Keys(wasLive)))

	switch {
	case after.Minority && !before.Minority:
		log.Warn("in a minority: keeping to this side's part of each limit", "live", now.Live, "silent", now.Silent)
	case before.Minority && !after.Minority:
		log.Info("no longer in a minority", "live", now.Live, "silent", now.Silent)
	}
}

func nodeName(id meter.NodeID) string { return cmp.Or(adaptive.Node(id).String(), "unknown") }

func clusterSnapshot(s sync.Stats) admin.Cluster {
	cluster := admin.Cluster{
		Self: nodeName(s.Self), Skew: s.Skew, Minority: s.Minority, CatchingUp: s.Behind,
		Waits: s.Waits, Late: s.Late, Rounds: s.Rounds, DroppedRounds: s.Dropped,
		Fetches: s.Fetches, Malformed: s.Malformed,
	}
	for _, peer := range s.Peers {
		cluster.Peers = append(cluster.Peers, admin.Peer{ID: nodeName(peer.ID), Live: peer.Live, Heard: peer.Heard, Skew: peer.Skew, Rules: peer.Rules})
		if peer.Live {
			cluster.Live++
		} else {
			cluster.Silent++
		}
	}
	slices.SortFunc(cluster.Peers, func(a, b admin.Peer) int { return cmp.Compare(a.ID, b.ID) })
	return cluster
}
