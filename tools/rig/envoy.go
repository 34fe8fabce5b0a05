package rig

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
)

// Envoy is an Envoy process.
type Envoy struct {
	*Process
	Listen, Admin netip.AddrPort
}

// Envoy starts an Envoy with one worker from a bootstrap configuration in YAML
// that has a listener on listen. It adds an admin address, and waits until
// Envoy has made its first health checks and accepts connections.
func (r *Rig) Envoy(ctx context.Context, config string, listen netip.AddrPort, cpus ...int) (*Envoy, error) {
	binary, err := envoyPath()
	if err != nil {
		return nil, err
	}
	path, err := r.WriteFile("envoy.yaml", config)
	if err != nil {
		return nil, err
	}
	admin, err := r.Addr()
	if err != nil {
		return nil, err
	}
	overlay := fmt.Sprintf("admin: {address: {socket_address: {address: %s, port_value: %d}}}", admin.Addr(), admin.Port())
	p, err := r.Start(Command{Path: binary, CPUs: cpus, Args: []string{
		"--config-path", path, "--config-yaml", overlay,
		"--concurrency", "1", "--disable-hot-restart", "--log-level", "warn",
	}})
	if err != nil {
		return nil, err
	}
	if err := p.awaitPage(ctx, admin, "/ready"); err != nil {
		return nil, err
	}
	return &Envoy{Process: p, Listen: listen, Admin: admin}, p.AwaitListening(ctx, listen)
}

// URL returns the listener's address as clients write it.
func (e *Envoy) URL() string { return "http://" + e.Listen.String() }

// Metric scrapes Envoy and returns the [Sum] of a metric.
func (e *Envoy) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	page, err := Get(ctx, e.Admin, "/stats/prometheus")
	if err != nil {
		return 0, err
	}
	return Sum(page, name, labels...)
}

// Edit replaces text that occurs exactly once in a configuration.
type Edit struct{ Old, New string }

// ExampleEnvoy runs config/envoy/envoy.yaml between a new [Rig.Backend] and a
// cluster of three, and waits until Envoy finds all three healthy. Only the
// ports change, and whatever edits say.
func (r *Rig) ExampleEnvoy(ctx context.Context, c *Cluster, edits ...Edit) (*Envoy, error) {
	backend, err := r.Backend()
	if err != nil {
		return nil, err
	}
	return r.ExampleEnvoyBefore(ctx, backend, c, edits...)
}

// ExampleEnvoyBefore is [Rig.ExampleEnvoy] with the caller's own backend.
func (r *Rig) ExampleEnvoyBefore(ctx context.Context, backend netip.AddrPort, c *Cluster, edits ...Edit) (*Envoy, error) {
	if len(c.Nodes) != 3 {
		return nil, fmt.Errorf("the example has 3 nodes, not %d", len(c.Nodes))
	}
	listen, err := r.Addr()
	if err != nil {
		return nil, err
	}
	config, err := editExample(append([]Edit{
		movePort(10000, listen), movePort(8000, backend),
		movePort(8081, c.Nodes[0].GRPC), movePort(8082, c.Nodes[1].GRPC), movePort(8083, c.Nodes[2].GRPC),
	}, edits...))
	if err != nil {
		return nil, err
	}
	e, err := r.Envoy(ctx, config, listen)
	if err != nil {
		return nil, err
	}
	return e, e.AwaitHealthy(ctx, len(c.Nodes))
}

// AwaitHealthy waits until Envoy finds exactly want nodes healthy in its
// cluster named extauthz.
func (e *Envoy) AwaitHealthy(ctx context.Context, want int) error {
	return e.awaitMetric(ctx, e.Metric, float64(want), "envoy_cluster_membership_healthy", `envoy_cluster_name="extauthz"`)
}

func movePort(from int, to netip.AddrPort) Edit {
	return Edit{Old: fmt.Sprintf("port_value: %d}", from), New: fmt.Sprintf("port_value: %d}", to.Port())}
}

func editExample(edits []Edit) (string, error) {
	path, err := RepoPath("config/envoy/envoy.yaml")
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	config := string(text)
	for _, edit := range edits {
		if n := strings.Count(config, edit.Old); n != 1 {
			return "", fmt.Errorf("%s has %q %d times, want once", path, edit.Old, n)
		}
		config = strings.Replace(config, edit.Old, edit.New, 1)
	}
	return config, nil
}
