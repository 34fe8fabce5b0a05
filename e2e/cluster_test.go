package e2e

import (
	"testing"

	"extauthz/tools/rig"
)

// spentCluster has spent 30 of 1,000, and has nothing left to announce.
func spentCluster(t *testing.T, bus rig.Bus) *rig.Cluster {
	t.Helper()
	r := begin(t)
	c := startCluster(t, r, bus, writeRules(t, r, perHour(1000)))
	for _, n := range c.Nodes {
		ask(t, n, "user", "ada", 10)
	}
	must(t, awaitBalance(t, c.Nodes, "user", "ada", 970, 1000))
	return c
}

func TestJoinerKnowsTheCountsWhenReady(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		c := spentCluster(t, bus)
		// What a dead node spent must reach the joiner too.
		must(t, c.Nodes[2].Kill())
		joiner, err := c.Add()
		must(t, err)
		must(t, joiner.AwaitReady(t.Context()))
		must(t, balance(t, joiner, "user", "ada", 970, 1000))
	})
}

func TestCountsOutliveReplacingEveryNode(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		c := spentCluster(t, bus)
		for _, old := range c.Running() {
			_, err := c.Add()
			must(t, err)
			must(t, c.AwaitMesh(t.Context()))
			must(t, old.Stop(t.Context()))
		}
		for _, n := range c.Running() {
			must(t, balance(t, n, "user", "ada", 970, 1000))
		}
	})
}

func TestRestartedNodeCatchesUp(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		first := spentCluster(t, bus).Nodes[0]
		must(t, first.Restart(t.Context()))
		must(t, balance(t, first, "user", "ada", 970, 1000))
	})
}

func TestSpendingSpreadsWhenNATSReturns(t *testing.T) {
	c := spentCluster(t, rig.External)
	must(t, c.NATS.Kill())
	for _, n := range c.Nodes {
		ask(t, n, "user", "ada", 10)
	}
	must(t, c.NATS.Start(t.Context()))
	must(t, awaitBalance(t, c.Nodes, "user", "ada", 940, 1000))
}
