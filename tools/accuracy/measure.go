package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// rest lets one run's announcements end before the next run begins.
const rest = 50 * time.Millisecond

// testbed is a running cluster with a connection to each node.
type testbed struct {
	cluster  *rig.Cluster
	conns    []*load.Conn
	inFlight int
}

// measure starts a cluster and returns its column of the table.
func measure(ctx context.Context, o options, s setup) (column []cell, err error) {
	r, err := rig.New()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	rules, err := r.WriteFile("rules.yaml", rulesFor(o.scenarios, o.runs))
	if err != nil {
		return nil, err
	}
	bed := testbed{inFlight: o.inFlight}
	if bed.cluster, err = r.Cluster(ctx, s.bus, s.nodes, rig.NodeConfig{Binary: o.binary, Rules: rules}); err != nil {
		return nil, err
	}
	for _, n := range bed.cluster.Nodes {
		conn, err := load.Dial(n.GRPC.String())
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		bed.conns = append(bed.conns, conn)
	}

	for _, sc := range o.scenarios {
		outcomes, err := bed.runAll(ctx, sc, o.runs)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sc, err)
		}
		c := assess(sc, s.nodes, outcomes)
		fmt.Fprintf(os.Stderr, "%s  %-21s %s\n", s, sc, c)
		column = append(column, c)
	}
	return column, nil
}

func (b testbed) runAll(ctx context.Context, s scenario, runs int) ([]outcome, error) {
	atATime := 1
	if s.together {
		atATime = runs
	}
	var outcomes []outcome
	for len(outcomes) < runs {
		trials := make([]*trial, atATime)
		for i := range trials {
			trials[i] = &trial{scenario: s, testbed: b, number: len(outcomes) + i}
		}
		before, err := b.settle(ctx)
		if err != nil {
			return nil, err
		}
		if err := b.drive(ctx, s.fault, trials); err != nil {
			return nil, err
		}
		after, err := b.cluster.LateDecisions(ctx)
		if err != nil {
			return nil, err
		}
		for _, t := range trials {
			t.late = after - before
			outcomes = append(outcomes, t.outcome)
		}
	}
	return outcomes, nil
}

// settle waits for a whole, quiet cluster and returns its late decisions so far.
func (b testbed) settle(ctx context.Context) (int, error) {
	if err := b.cluster.AwaitMesh(ctx); err != nil {
		return 0, err
	}
	late, err := b.cluster.LateDecisions(ctx)
	return late, errors.Join(err, rig.Sleep(ctx, rest))
}

func (b testbed) drive(ctx context.Context, f fault, trials []*trial) error {
	send := func() error {
		var running sync.WaitGroup
		for _, t := range trials {
			running.Go(func() { t.traffic(ctx, t) })
		}
		running.Wait()
		return ctx.Err()
	}
	if f == nil {
		return send()
	}
	return f(ctx, b.cluster, send)
}

// fault breaks a cluster, calls during, and mends the cluster again.
type fault func(ctx context.Context, c *rig.Cluster, during func() error) error

// freeze cuts the first node off by suspending every NATS server but its own.
func freeze(_ context.Context, c *rig.Cluster, during func() error) (err error) {
	var servers []*rig.Process
	if c.NATS != nil {
		servers = append(servers, c.NATS.Process)
	} else {
		for _, n := range c.Nodes[1:] {
			servers = append(servers, n.Process)
		}
	}
	for _, p := range servers {
		if err := p.Freeze(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.Thaw()) }()
	}
	return during()
}

// silence freezes until the first node has given up on its peers.
func silence(ctx context.Context, c *rig.Cluster, during func() error) error {
	return freeze(ctx, c, func() error {
		if err := c.Nodes[0].AwaitMetric(ctx, 0, "extauthz_peers", `state="live"`); err != nil {
			return err
		}
		return during()
	})
}
