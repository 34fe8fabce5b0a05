package rig

import (
	"context"
	"net/netip"
	"strconv"
)

// NATS is a nats-server process.
type NATS struct {
	*Process
	Addr netip.AddrPort

	rig     *Rig
	command Command
}

// NATS starts a nats-server, pinned to cpus if any are given, and waits until
// it listens.
func (r *Rig) NATS(ctx context.Context, cpus ...int) (*NATS, error) {
	path, err := installed("nats-server")
	if err != nil {
		return nil, err
	}
	addr, err := r.Addr()
	if err != nil {
		return nil, err
	}
	args := []string{"--addr", addr.Addr().String(), "--port", strconv.Itoa(int(addr.Port()))}
	n := &NATS{Addr: addr, rig: r, command: Command{Path: path, Args: args, CPUs: cpus}}
	return n, n.Start(ctx)
}

// URL returns the address as clients write it.
func (n *NATS) URL() string { return "nats://" + n.Addr.String() }

// Start brings the server back on the same address after Stop or Kill.
func (n *NATS) Start(ctx context.Context) error {
	p, err := n.rig.Start(n.command)
	if err != nil {
		return err
	}
	n.Process = p
	return p.AwaitListening(ctx, n.Addr)
}
