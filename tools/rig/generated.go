package rig

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
)

// Generate returns what the cluster's binary prints for `generate ARGS`.
func (c *Cluster) Generate(ctx context.Context, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, c.Nodes[0].command.Path, append([]string{"generate"}, args...)...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("generate %q: %w\n%s", args, err, complaints.String())
	}
	return string(out), nil
}

// GeneratedEnvoy runs what `generate envoy` prints for a door, "ratelimit" or
// "authz", and waits until Envoy finds all running nodes healthy. The args are
// more flags, such as a --timeout that a busy machine cannot reach.
func (r *Rig) GeneratedEnvoy(ctx context.Context, c *Cluster, rulesPath, door string, upstream netip.AddrPort, args ...string) (*Envoy, error) {
	listen, err := r.Addr()
	if err != nil {
		return nil, err
	}
	var nodes []string
	for _, n := range c.Running() {
		nodes = append(nodes, n.GRPC.String())
	}
	config, err := c.Generate(ctx, slices.Concat([]string{
		"envoy", "--rules", rulesPath, "--door", door,
		"--service", strings.Join(nodes, ","), "--listen", listen.String(), "--upstream", upstream.String(),
	}, args)...)
	if err != nil {
		return nil, err
	}
	e, err := r.Envoy(ctx, config, listen)
	if err != nil {
		return nil, err
	}
	return e, e.AwaitHealthy(ctx, len(nodes))
}
