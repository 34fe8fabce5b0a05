package main

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"extauthz/tools/rig"
)

// rivals lists the other services whose binaries were supplied, each as three replicas.
// Limitador sits out the widths that refuse, which its quicker modes do not hold to.
func rivals(o options, w width) (list []server) {
	if o.ratelimit != "" && o.redis != "" {
		list = append(list, server{name: "envoyproxy/ratelimit × 3, Redis", kind: rivalKind, size: 3, shares: true, start: replicas(true, startRatelimit)})
	}
	for _, mode := range []string{"redis", "redis_cached", "distributed", "memory"} {
		if needsRedis := strings.HasPrefix(mode, "redis"); o.limitador != "" && !w.refusals && (o.redis != "" || !needsRedis) {
			list = append(list, server{
				name: "Limitador × 3, " + mode, kind: rivalKind, size: 3, shares: mode != "memory", start: replicas(needsRedis, startLimitador(mode)),
			})
		}
	}
	return list
}

// replica is the addresses of one copy of a rival.
type replica struct {
	grpc, http, other, redis netip.AddrPort
	// earlier holds the other addresses of the copies before it.
	earlier []netip.AddrPort
}

func port(addr netip.AddrPort) string { return strconv.Itoa(int(addr.Port())) }

func replicas(needsRedis bool, command func(*stage, replica) (rig.Command, error)) func(context.Context, *stage) (target, error) {
	return func(ctx context.Context, s *stage) (t target, err error) {
		launch := func(c rig.Command, addr netip.AddrPort) error {
			c.Env, c.CPUs = append(c.Env, oneCore()...), []int{s.serverCore}
			p, err := s.rig.Start(c)
			if err != nil {
				return err
			}
			t.pids = append(t.pids, p.PID())
			return p.AwaitListening(ctx, addr)
		}
		var r replica
		if r.redis, err = s.rig.Addr(); err == nil && needsRedis {
			err = launch(rig.Command{Path: s.redis, Args: []string{"--bind", r.redis.Addr().String(), "--port", port(r.redis), "--save", ""}}, r.redis)
		}
		for err == nil && len(t.grpc) < s.size {
			for _, addr := range []*netip.AddrPort{&r.grpc, &r.http, &r.other} {
				if *addr, err = s.rig.Addr(); err != nil {
					return t, err
				}
			}
			var c rig.Command
			if c, err = command(s, r); err == nil {
				err = launch(c, r.grpc)
			}
			t.grpc, r.earlier = append(t.grpc, r.grpc), append(r.earlier, r.other)
		}
		return t, err
	}
}

func startRatelimit(s *stage, r replica) (rig.Command, error) {
	rules, err := s.rig.WriteFile("bench.yaml", s.width.rules)
	dir, host := filepath.Dir(rules), r.grpc.Addr().String()
	return rig.Command{Path: s.ratelimit, Env: []string{
		"RUNTIME_ROOT=" + filepath.Dir(filepath.Dir(dir)), "RUNTIME_SUBDIRECTORY=" + filepath.Base(filepath.Dir(dir)),
		"RUNTIME_APPDIRECTORY=" + filepath.Base(dir), "RUNTIME_WATCH_ROOT=false", "USE_STATSD=false", "LOG_LEVEL=warn",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + r.redis.String(),
		"GRPC_HOST=" + host, "GRPC_PORT=" + port(r.grpc), "HOST=" + host, "PORT=" + port(r.http), "DEBUG_HOST=" + host, "DEBUG_PORT=" + port(r.other),
	}}, err
}

func startLimitador(mode string) func(*stage, replica) (rig.Command, error) {
	return func(s *stage, r replica) (rig.Command, error) {
		limits, err := s.rig.WriteFile("limits.yaml", fmt.Sprintf(
			"- {namespace: bench, max_value: %d, seconds: 60, conditions: [], variables: [\"descriptors[0].client\"]}\n", s.width.rivals))
		// Its caches are made to fit the keys.
		cache, storage := strconv.Itoa(2*manyKeys), []string{"redis://" + r.redis.String()}
		switch mode {
		case "redis_cached":
			storage = append(storage, "--max-cached", cache)
		case "memory":
			storage = []string{"--cache", cache}
		case "distributed":
			storage = []string{"--cache", cache, port(r.other), r.other.String()}
			for _, peer := range r.earlier {
				storage = append(storage, "http://"+peer.String())
			}
		}
		host := r.grpc.Addr().String()
		return rig.Command{Path: s.limitador, Args: slices.Concat(
			[]string{"--rls-ip", host, "--rls-port", port(r.grpc), "--http-ip", host, "--http-port", port(r.http), limits, mode}, storage)}, err
	}
}
