package chaos

import (
	"context"
	"slices"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

func processCases() []Case {
	return slices.Concat(
		onBothBuses(Case{Name: "process/rolling", Title: "Rolling restart behind Envoy, 300 requests/s", Alone: true, Within: 2 * time.Minute}, rollingRestart),
		onBothBuses(Case{Name: "process/scale", Title: "From 3 nodes to 5 to 2 behind Envoy, 300 requests/s", Alone: true}, scale),
		onBothBuses(Case{Name: "process/stop", Title: "Every node stopped under 900 calls/s, then started", Quick: true}, stopAll),
		onBothBuses(Case{Name: "process/replace", Title: "90 of 100 spent; each node replaced, then all stopped and started", Quick: true}, replaceAll),
		onBothBuses(Case{Name: "process/kill-one", Title: "kill -9 of one node of three, 900 calls/s"}, killOne),
		onBothBuses(Case{Name: "process/kill-all", Title: "kill -9 of every node, 900 calls/s"}, killAll),
		onBothBuses(Case{Name: "process/join", Title: "A node joins three that hold a million keys, 2,000 calls/s", Alone: true, Within: 2 * time.Minute}, joinLarge),
		[]Case{
			{Name: "process/flood", Title: "Two million new keys and 20,000 unknown domains, on three nodes of 8 MiB", Alone: true, Within: 2 * time.Minute, Run: flood},
			{Name: "process/steady", Title: "No fault, 5,000 calls/s on three nodes", Alone: true, Run: steady},
			{Name: "soak", Title: "Churning keys, leases, reloads and restarts for " + soakLength.String(), Within: *soakLength + 2*time.Minute, Run: soak},
		},
	)
}

func onBothBuses(base Case, run func(context.Context, *Trial, rig.Bus) error) (cases []Case) {
	for _, bus := range []rig.Bus{rig.External, rig.Embedded} {
		c := base
		c.Name += "/" + string(bus)
		c.Title += "; " + string(bus) + " NATS"
		c.Run = func(ctx context.Context, t *Trial) error { return run(ctx, t, bus) }
		cases = append(cases, c)
	}
	return cases
}

// durableTrio starts three nodes with state on disk, and connects to each.
func (t *Trial) durableTrio(ctx context.Context, bus rig.Bus, descriptors string, args ...string) (*rig.Cluster, []*load.Conn, error) {
	rules, err := t.Rules(descriptors)
	if err != nil {
		return nil, nil, err
	}
	c, err := t.DurableCluster(ctx, bus, 3, rig.NodeConfig{Rules: rules, Args: args})
	if err != nil {
		return nil, nil, err
	}
	conns, err := t.Dial(c.Nodes...)
	return c, conns, err
}
