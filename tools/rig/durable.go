package rig

import (
	"context"
	"slices"
)

// DurableCluster is [Rig.Cluster] with state on disk.
func (r *Rig) DurableCluster(ctx context.Context, bus Bus, size int, config NodeConfig) (*Cluster, error) {
	c, err := r.Cluster(ctx, bus, 0, config)
	for i := 0; i < size && err == nil; i++ {
		_, err = c.AddDurable()
	}
	if err != nil {
		return nil, err
	}
	return c, c.AwaitMesh(ctx)
}

// AddDurable is [Cluster.Add] with an empty state folder, which the node keeps
// over its restarts.
func (c *Cluster) AddDurable() (*Node, error) {
	dir, err := c.rig.TempDir()
	if err != nil {
		return nil, err
	}
	shared := c.config.Env
	defer func() { c.config.Env = shared }()
	c.config.Env = append(slices.Clone(shared), "EXTAUTHZ_STATE="+dir)
	return c.Add()
}

// Revive starts every node that has ended, all at once, and waits for the mesh.
func (c *Cluster) Revive(ctx context.Context) error {
	for _, n := range c.Nodes {
		if n.Running() {
			continue
		}
		if err := n.Start(); err != nil {
			return err
		}
	}
	return c.AwaitMesh(ctx)
}
