package main

import (
	"context"
	"fmt"
	"net/netip"

	"extauthz/tools/rig"
)

// server is something to measure.
type server struct {
	name string
	// judged servers must keep within the ratio to the floor.
	judged bool
	rival  bool
	start  func(context.Context, *stage) (target, error)
}

// target is a running server.
type target struct {
	addrs []netip.AddrPort
	// processes are all those whose CPU counts.
	processes []*rig.Process
}

// servers lists the floor first.
func servers(o options, w width) []server {
	list := []server{{name: "Floor: tuned grpc-go, doing nothing", start: startFloor}}
	if w.nodes == nil {
		w.nodes = []int{1}
	}
	for _, size := range w.nodes {
		list = append(list, server{name: fmt.Sprintf("extauthz × %d", size), judged: w.headline && size == 1, start: startNodes(size, size > 1)})
	}
	if w.timed {
		// Processes that share a core cost more for that alone, which is not gossip's doing.
		list = append(list, server{name: "extauthz × 3, sharing no counts", start: startNodes(3, false)})
	}
	if w.rivals > 0 {
		list = append(list, rivals(o, w)...)
	}
	return list
}

func startFloor(ctx context.Context, s *stage) (target, error) {
	addr, err := s.rig.Addr()
	if err != nil {
		return target{}, err
	}
	p, err := s.startSelf(s.serverCore, "floor", addr.String())
	if err != nil {
		return target{}, err
	}
	return target{addrs: []netip.AddrPort{addr}, processes: []*rig.Process{p}}, p.AwaitListening(ctx, addr)
}

// startNodes runs them with their defaults: state on disk, and NATS of their own.
func startNodes(size int, gossip bool) func(context.Context, *stage) (target, error) {
	return func(ctx context.Context, s *stage) (t target, err error) {
		rules, err := s.rig.WriteFile("bench.yaml", s.width.rules)
		if err != nil {
			return t, err
		}
		home, err := s.rig.TempDir()
		if err != nil {
			return t, err
		}
		bus := rig.Embedded
		if !gossip {
			bus = rig.Alone
		}
		cluster, err := s.rig.Cluster(ctx, bus, size, rig.NodeConfig{
			Binary: s.node, Rules: rules, Env: append(oneCore(), "EXTAUTHZ_STATE=", "XDG_STATE_HOME="+home), CPUs: []int{s.serverCore},
		})
		if err != nil {
			return t, err
		}
		for _, node := range cluster.Nodes {
			t.addrs, t.processes = append(t.addrs, node.GRPC), append(t.processes, node.Process)
		}
		return t, nil
	}
}

// oneCore is the environment of every measured process. An empty value
// cancels the caller's own setting.
func oneCore() []string { return []string{"GOMAXPROCS=1", "GOGC=", "GOMEMLIMIT="} }
