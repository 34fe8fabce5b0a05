package chaos

import (
	"context"
	"slices"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// busFlags returns the flags of a cluster's nodes, and its server if that is external.
func (t *Trial) busFlags(ctx context.Context, bus rig.Bus, nodes int) ([][]string, *rig.NATS, error) {
	if bus == rig.Embedded {
		flags, _, err := t.embeddedFlags(nodes, nodes)
		return flags, nil, err
	}
	server, err := t.NATS(ctx)
	if err != nil {
		return nil, nil, err
	}
	return natsFlags(nodes, server.Addr), server, nil
}

func (t *Trial) dialWhenReady(ctx context.Context, n *rig.Node) ([]*load.Conn, error) {
	if err := n.AwaitReady(ctx); err != nil {
		return nil, err
	}
	return t.Dial(n)
}

// absentAtStart starts a node with nobody to talk to, and later the rest of its cluster.
func absentAtStart(bus rig.Bus) func(context.Context, *Trial) error {
	return func(ctx context.Context, t *Trial) error {
		rules, err := t.perMinute(2)
		if err != nil {
			return err
		}
		flags, server, err := t.busFlags(ctx, bus, 2)
		if err == nil && server != nil {
			err = server.Kill()
		}
		if err != nil {
			return err
		}
		c, err := t.form(ctx, rules, flags[0])
		if err != nil {
			return err
		}
		conns, err := t.Dial(c.Nodes...)
		if err != nil {
			return err
		}
		stop := t.Load(ctx, conns, 200, Always(Hit("k", "other")))
		calls := inTurn(conns[0], 3)
		if t.Notef("%s", calls.verdicts()); calls.verdicts() != "OK, OK, OVER" {
			t.Missf("want OK, OK, OVER")
		}
		if err := c.Nodes[0].AwaitMetric(ctx, 0, "extauthz_bus_reachable"); err != nil {
			return err
		}
		t.Notef("`extauthz_bus_reachable` 0")

		healed := time.Now()
		if server != nil {
			if err := server.Start(ctx); err != nil {
				return err
			}
		}
		peer, err := t.Node(rig.NodeConfig{Rules: rules, Args: flags[1]})
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, peer)
		if err := c.AwaitMesh(ctx); err != nil {
			return err
		}
		if conns, err = t.Dial(c.Nodes...); err != nil {
			return err
		}
		if err := AwaitRemaining(ctx, conns, "k", "v", 0); err != nil {
			return err
		}
		t.InTime("a new peer has the count", healed, recoverWithin)
		t.NoneFailed(append(calls, stop()...))
		return c.Nodes[0].AwaitMetric(ctx, 1, "extauthz_bus_reachable")
	}
}

// startOrder starts embedded nodes, those in --join last, and calls each from when it is ready.
type startOrder struct {
	nodes, seeds int
	inTurn       bool // each waits until the one before is ready
}

func (o startOrder) run(ctx context.Context, t *Trial) error {
	rules, err := t.outageRules()
	if err != nil {
		return err
	}
	flags, _, err := t.embeddedFlags(o.nodes, o.seeds)
	if err != nil {
		return err
	}
	c := new(rig.Cluster)
	var lastStart time.Time
	var conns []*load.Conn
	var stops []func() Calls
	var ledger Calls
	for i, args := range slices.Backward(flags) {
		lastStart = time.Now()
		n, err := t.Node(rig.NodeConfig{Rules: rules, Args: args})
		if err != nil {
			return err
		}
		if c.Nodes = append(c.Nodes, n); !o.inTurn && i > 0 {
			continue
		}
		for _, n := range c.Nodes[len(conns):] {
			conn, err := t.dialWhenReady(ctx, n)
			if err != nil {
				return err
			}
			conns = append(conns, conn...)
			stops = append(stops, t.Load(ctx, conn, 100, Always(Hit("ledger", "throughout"))))
			ledger = append(ledger, Send(ctx, conn, 10, 1000, Always(Hit("ledger", "at-start")))...)
		}
	}
	if err := t.agree(ctx, c, conns, "at-start", ledger, lastStart); err != nil {
		return err
	}
	var whole Calls
	for _, stop := range stops {
		whole = append(whole, stop()...)
	}
	t.NoneFailed(append(ledger, whole...))
	return awaitLedger(ctx, conns, "throughout", whole)
}
