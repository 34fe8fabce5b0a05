package main

import (
	"context"
	"net/netip"
	"strconv"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// width is a kind of traffic. Each is measured on fresh servers.
type width struct {
	name  string
	rules string
	// keys is the number of distinct requests, which are sent in turn.
	keys    int
	request func(key int) []byte
}

func widths() []width {
	return []width{{
		name: "1 descriptor, 100,000 keys",
		rules: `domain: bench
descriptors:
  - key: client
    rate_limit: {unit: minute, requests_per_unit: 1000000}
`,
		keys: 100_000,
		request: func(key int) []byte {
			return load.Request("bench", []load.Descriptor{{{Key: "client", Value: "client-" + strconv.Itoa(key)}}}, 0)
		},
	}}
}

// server is something to measure.
type server struct {
	name string
	// judged servers must keep within the ratio to the floor.
	judged bool
	start  func(context.Context, *stage) (target, error)
}

// target is a running server.
type target struct {
	addrs []netip.AddrPort
	// processes are all those whose CPU counts.
	processes []*rig.Process
}

// servers lists the floor first.
func servers() []server {
	return []server{
		{name: "Floor: tuned grpc-go, doing nothing", start: startFloor},
		{name: "extauthz, one node", judged: true, start: startNode},
	}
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

func startNode(ctx context.Context, s *stage) (target, error) {
	rules, err := s.rig.WriteFile("bench.yaml", s.width.rules)
	if err != nil {
		return target{}, err
	}
	state, err := s.rig.TempDir()
	if err != nil {
		return target{}, err
	}
	node, err := s.rig.Node(rig.NodeConfig{
		Binary: s.node, Rules: rules, Env: append(oneCore(), "EXTAUTHZ_STATE="+state), CPUs: []int{s.serverCore},
	})
	if err != nil {
		return target{}, err
	}
	return target{addrs: []netip.AddrPort{node.GRPC}, processes: []*rig.Process{node.Process}}, node.AwaitReady(ctx)
}

// oneCore is the environment of every measured process. An empty value
// cancels the caller's own setting.
func oneCore() []string { return []string{"GOMAXPROCS=1", "GOGC=", "GOMEMLIMIT="} }
