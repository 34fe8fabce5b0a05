package rig

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
)

// NodeConfig describes how to run `extauthz serve`.
type NodeConfig struct {
	Binary string   // bin/extauthz in the repository by default
	Rules  string   // a file or a directory
	Args   []string // more flags
	Env    []string // more variables; these override the rig's: no state on disk, no drain delay
	CPUs   []int    // cores to pin it to
}

// Node is an extauthz process.
type Node struct {
	*Process
	GRPC, HTTP, Admin netip.AddrPort

	rig     *Rig
	command Command
}

// Node starts a node on fresh ports. It does not wait: see [Node.AwaitReady].
func (r *Rig) Node(config NodeConfig) (*Node, error) {
	built, err := RepoPath("bin/extauthz")
	if err != nil && config.Binary == "" {
		return nil, err
	}
	n := &Node{rig: r}
	if err := r.fillAddrs(&n.GRPC, &n.HTTP, &n.Admin); err != nil {
		return nil, err
	}
	n.command = Command{
		Path: cmp.Or(config.Binary, built),
		Args: slices.Concat([]string{
			"serve", "--rules", config.Rules,
			"--grpc", n.GRPC.String(), "--http", n.HTTP.String(), "--admin", n.Admin.String(),
		}, config.Args),
		Env:  slices.Concat([]string{"EXTAUTHZ_STATE=none", "EXTAUTHZ_DRAIN_DELAY=0s"}, config.Env),
		CPUs: config.CPUs,
	}
	return n, n.Start()
}

// Start brings the node back on the same addresses after Stop or Kill.
func (n *Node) Start() error {
	p, err := n.rig.Start(n.command)
	if err != nil {
		return err
	}
	n.Process = p
	return nil
}

// Restart stops the node gracefully, starts it again and waits until it is ready.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Stop(ctx); err != nil {
		return err
	}
	if err := n.Start(); err != nil {
		return err
	}
	return n.AwaitReady(ctx)
}

// AwaitReady waits until /healthcheck answers 200.
func (n *Node) AwaitReady(ctx context.Context) error {
	return n.awaitPage(ctx, n.HTTP, "/healthcheck")
}

// Metric scrapes the node and returns the [Sum] of a metric.
func (n *Node) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	page, err := Get(ctx, n.HTTP, "/metrics")
	if err != nil {
		return 0, err
	}
	return Sum(page, name, labels...)
}

// AwaitMetric waits until a metric has the wanted value.
func (n *Node) AwaitMetric(ctx context.Context, want float64, name string, labels ...string) error {
	return n.awaitMetric(ctx, n.Metric, want, name, labels...)
}
