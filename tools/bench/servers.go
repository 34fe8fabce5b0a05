package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"extauthz/tools/rig"
)

// kind says what to expect of a server's replies.
type kind int

const (
	floorKind kind = iota
	nodeKind
	rivalKind
)

// server is something to measure.
type server struct {
	name string
	kind kind
	// size is the number of nodes or replicas, and shares is set if they limit as one.
	size   int
	shares bool
	// unpinned nodes run on every core.
	unpinned bool
	start    func(context.Context, *stage) (target, error)
}

// target is a running server.
type target struct {
	grpc, http []netip.AddrPort
	// pids are all the processes whose CPU counts.
	pids []int
	// nodes and their state folders' home are set for our own.
	nodes []*rig.Node
	home  string
}

func (t target) cpuTime() (total time.Duration, err error) {
	for _, pid := range t.pids {
		used, err := rig.CPUTime(pid)
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

// servers lists the floor first.
func servers(o options, w width) []server {
	list := []server{{name: "Floor", kind: floorKind, size: 1, start: startFloor}}
	if w.nodes == nil {
		w.nodes = []int{1}
	}
	for _, size := range w.nodes {
		list = append(list, nodes(size, size > 1))
	}
	if w.apart {
		// Processes that share a core cost more for that alone, which is not gossip's doing.
		list = append(list, nodes(3, false))
	}
	if w.rivals > 0 {
		list = append(list, rivals(o, w)...)
	}
	if len(o.service) > 0 && w.door != jsonDoor {
		list = append(list, server{name: "The service given", kind: rivalKind, size: len(o.service), start: func(context.Context, *stage) (target, error) {
			return target{grpc: o.service, pids: o.pids}, nil
		}})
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
	return target{grpc: []netip.AddrPort{addr}, pids: []int{p.PID()}}, p.AwaitListening(ctx, addr)
}

// nodes run with their defaults: state on disk, and NATS of their own.
func nodes(size int, gossip bool) server {
	name, bus := fmt.Sprintf("extauthz × %d", size), rig.Alone
	if gossip {
		bus = rig.Embedded
	} else if size > 1 {
		name += ", sharing nothing"
	}
	return server{name: name, kind: nodeKind, size: size, shares: gossip, start: func(ctx context.Context, s *stage) (t target, err error) {
		rules, err := s.rig.WriteFile("bench.yaml", s.width.rules)
		if err != nil {
			return t, err
		}
		if t.home, err = s.rig.TempDir(); err != nil {
			return t, err
		}
		config := rig.NodeConfig{Binary: s.node, Rules: rules, Env: []string{"EXTAUTHZ_STATE=", "XDG_STATE_HOME=" + t.home}}
		if !s.unpinned {
			config.Env, config.CPUs = append(config.Env, oneCore()...), []int{s.serverCore}
		}
		cluster, err := s.rig.Cluster(ctx, bus, size, config)
		if err != nil {
			return t, err
		}
		t.nodes = cluster.Nodes
		for _, node := range t.nodes {
			t.grpc, t.http, t.pids = append(t.grpc, node.GRPC), append(t.http, node.HTTP), append(t.pids, node.PID())
		}
		return t, nil
	}}
}

// oneCore is the environment of every measured process. An empty value
// cancels the caller's own setting.
func oneCore() []string { return []string{"GOMAXPROCS=1", "GOGC=", "GOMEMLIMIT="} }
