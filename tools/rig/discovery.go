package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Discovery tells an Envoy where the nodes are, as a control plane would.
type Discovery struct{ path string }

// DiscoveringEnvoy is [Rig.ExampleEnvoy] with nodes that may come and go.
func (r *Rig) DiscoveringEnvoy(ctx context.Context, c *Cluster, edits ...Edit) (*Envoy, Discovery, error) {
	dir, err := r.TempDir()
	if err != nil {
		return nil, Discovery{}, err
	}
	d := Discovery{filepath.Join(dir, "endpoints.yaml")}
	if err := d.Publish(c.Running()); err != nil {
		return nil, d, err
	}
	const resources, cluster = "static_resources:", "\n    - name: extauthz\n"
	e, err := r.ExampleEnvoy(ctx, c, append([]Edit{
		{Old: resources, New: "node: {id: rig, cluster: rig}\n" + resources},
		{Old: cluster, New: fmt.Sprintf("%s      type: EDS\n      eds_cluster_config: {eds_config: {path_config_source: {path: %q}}}\n", cluster, d.path)},
	}, edits...)...)
	return e, d, err
}

// Publish replaces the list of nodes.
func (d Discovery) Publish(nodes []*Node) error {
	var text strings.Builder
	text.WriteString(`resources:
  - "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
    cluster_name: extauthz
    endpoints:
      - lb_endpoints:
`)
	for _, n := range nodes {
		fmt.Fprintf(&text, "          - endpoint: {address: {socket_address: {address: %s, port_value: %d}}}\n", n.GRPC.Addr(), n.GRPC.Port())
	}
	return Replace(d.path, text.String())
}

// Replace changes a file in one step, so that a watcher never reads half of it.
func Replace(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
