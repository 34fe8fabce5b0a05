package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

// Bus is how a cluster's nodes reach each other.
type Bus string

// The ways to run nodes.
const (
	Alone    Bus = "alone"    // no NATS: each node counts by itself
	External Bus = "external" // one nats-server process
	Embedded Bus = "embedded" // a mesh of the nodes' own servers
)

// Cluster is a set of nodes with the same rules. It is not safe for concurrent
// changes.
type Cluster struct {
	Nodes []*Node // in order of starting, stopped ones included
	NATS  *NATS   // nil unless the bus is External

	rig    *Rig
	bus    Bus
	config NodeConfig
	secret string
	seeds  []string
}

// Cluster starts size nodes and waits until all are ready and see each other.
// An External bus runs on the same cores as the nodes.
func (r *Rig) Cluster(ctx context.Context, bus Bus, size int, config NodeConfig) (*Cluster, error) {
	c := &Cluster{rig: r, bus: bus, config: config}
	var err error
	switch bus {
	case Alone:
	case External:
		c.NATS, err = r.NATS(ctx, config.CPUs...)
	case Embedded:
		c.secret, err = r.WriteFile("secret", rand.Text()+rand.Text())
	default:
		err = fmt.Errorf("bus %q: want %s, %s or %s", bus, Alone, External, Embedded)
	}
	if err != nil {
		return nil, err
	}
	for range size {
		if _, err := c.Add(); err != nil {
			return nil, err
		}
	}
	return c, c.AwaitMesh(ctx)
}

// Add starts one more node. It does not wait: see [Node.AwaitReady] and
// [Cluster.AwaitMesh].
func (c *Cluster) Add() (*Node, error) {
	busArgs, err := c.nextBusArgs()
	if err != nil {
		return nil, err
	}
	config := c.config
	config.Args = slices.Concat(busArgs, config.Args)
	n, err := c.rig.Node(config)
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

func (c *Cluster) nextBusArgs() ([]string, error) {
	switch c.bus {
	case External:
		return []string{"--nats", c.NATS.URL()}, nil
	case Embedded:
		addr, err := c.rig.Addr()
		if err != nil {
			return nil, err
		}
		c.seeds = append(c.seeds, addr.String())
		return []string{"--peer-listen", addr.String(), "--join", strings.Join(c.seeds, ","), "--secret-file", c.secret}, nil
	default:
		return nil, nil
	}
}

// Running returns the nodes that have not ended.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// AwaitMesh waits until every node is ready and counts the others as live,
// leaving out those that were stopped or killed on purpose.
func (c *Cluster) AwaitMesh(ctx context.Context) error {
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.dismissed.Load() })
	for _, n := range nodes {
		if err := n.AwaitReady(ctx); err != nil {
			return err
		}
	}
	if c.bus == Alone {
		return nil
	}
	for _, n := range nodes {
		if err := n.AwaitMetric(ctx, float64(len(nodes)-1), "extauthz_peers", `state="live"`); err != nil {
			return err
		}
	}
	return nil
}

// Metric returns the sum of a metric over the running nodes.
func (c *Cluster) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	var sum float64
	for _, n := range c.Running() {
		value, err := n.Metric(ctx, name, labels...)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

// LateDecisions counts the calls that running nodes decided without hearing
// from every peer. Only those may be inexact.
func (c *Cluster) LateDecisions(ctx context.Context) (int, error) {
	late, err := c.Metric(ctx, "extauthz_late_decisions_total")
	return int(late), err
}
