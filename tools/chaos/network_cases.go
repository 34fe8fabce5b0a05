package chaos

import (
	"fmt"
	"slices"
	"time"

	"extauthz/tools/rig"
)

// gone is what three nodes that cannot hear each other may admit: 1.1 × limit + N.
const gone = outageLimit*11/10 + 3

func networkCases() []Case {
	const brief = 500 * time.Millisecond
	external := []Case{
		{Name: "nats/absent", Title: "No NATS at start, 2 a minute", Quick: true, Run: absentAtStart(rig.External)},
		{Name: "nats/frozen-one-node", Title: "NATS frozen, 200 calls to one node, 100 a minute", Quick: true, Run: frozenOneNode},
		{Name: "nats/slow-one-node", Title: "NATS 100 ms away, 6 calls to one node, 5 a minute", Quick: true, Run: slowOneNode},
		{Name: "nats/frozen", Title: "NATS frozen for 5 s",
			Run: outage{stage: natsFrozen, lasts: 5 * time.Second, shows: silent(6), least: outageLimit, most: gone}.run},
		{Name: "nats/slow", Title: "NATS 100 ms away, each way, for 12 s",
			Run: outage{stage: natsSlow, lasts: 12 * time.Second, shows: late, least: outageLimit / 2, most: gone}.run},
		{Name: "nats/killed", Title: "NATS killed, and back after 2 s", Quick: true,
			Run: outage{stage: natsKilled, lasts: 2 * time.Second, shows: silent(6), least: outageLimit, most: gone}.run},
		{Name: "nats/restarted", Title: "NATS stopped, and back after 0.5 s",
			Run: outage{stage: natsStopped, lasts: brief, shows: late, least: outageLimit, most: gone}.run},
		{Name: "nats/failover", Title: "NATS killed for good, with a second server",
			Run: outage{stage: natsFailover, lasts: brief, shows: sign{"extauthz_bus_reconnects_total", nil, 3}, least: outageLimit, most: gone}.run},
		splitCase(rig.External, 2, 2), splitCase(rig.External, 1, 2), splitCase(rig.External, 2, 3),
	}
	embedded := []Case{
		{Name: "embedded/absent", Title: "No peer at start, 2 a minute", Run: absentAtStart(rig.Embedded)},
		{Name: "embedded/at-once", Title: "Five nodes start at once", Run: startOrder{nodes: 5, seeds: 5}.run},
		{Name: "embedded/in-turn", Title: "Three nodes start in turn", Run: startOrder{nodes: 3, seeds: 3, inTurn: true}.run},
		{Name: "embedded/seed-last", Title: "The only node in `--join` starts last of three", Run: startOrder{nodes: 3, seeds: 1, inTurn: true}.run},
		{Name: "embedded/slow", Title: "Two nodes 100 ms apart, each way, for 12 s",
			Run: outage{stage: embeddedPair(slow), lasts: 12 * time.Second, shows: late, least: outageLimit / 2, most: outageLimit*11/10 + 2}.run},
		splitCase(rig.Embedded, 1, 1),
	}
	return slices.Concat(external, nodeCases(rig.External), embedded, nodeCases(rig.Embedded))
}

func nodeCases(bus rig.Bus) []Case {
	return []Case{
		{Name: prefix(bus) + "node-killed", Title: "One node of three killed, and back after 4 s",
			Run: outage{stage: nodeKilled(bus), lasts: 4 * time.Second, shows: silent(2), least: outageLimit, most: gone}.run},
		// A node that wakes is a minority until it has read what it missed.
		{Name: prefix(bus) + "node-frozen", Title: "One node of three frozen for 5 s",
			Run: outage{stage: nodeFrozen(bus), lasts: 5 * time.Second, shows: silent(2), least: outageLimit, most: splitBound(1, 2)}.run},
		clockCase(bus, "ahead", "One clock of three is 2 h ahead", 2*time.Hour, 2*time.Hour, 2*time.Hour),
		clockCase(bus, "behind", "One clock of three is 2 h behind", -2*time.Hour, -2*time.Hour, -2*time.Hour),
		clockCase(bus, "steps", "One clock of three steps 2 h on, then 4 h back", 0, 2*time.Hour, -2*time.Hour),
	}
}

func prefix(bus rig.Bus) string {
	if bus == rig.External {
		return "nats/"
	}
	return "embedded/"
}

func splitCase(bus rig.Bus, few, many int) Case {
	stage := natsSplit(few, many)
	if bus == rig.Embedded {
		stage = embeddedPair((*rig.Link).Cut)
	}
	return Case{
		Name: fmt.Sprintf("%ssplit-%d-%d", prefix(bus), few, many), Title: fmt.Sprintf("Split %d|%d for 4 s", few, many),
		Run: outage{stage: stage, lasts: 4 * time.Second, shows: silent(2 * few * many), least: outageLimit, most: splitBound(few, many)}.run,
	}
}

// splitBound is the limit, a minority's part of it, and one for each node's rounding.
func splitBound(few, many int) int {
	nodes := few + many
	if few == many {
		return outageLimit + nodes
	}
	return outageLimit + outageLimit*few/nodes + nodes
}
