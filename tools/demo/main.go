// Demo runs config/envoy/envoy.yaml and config/rules/example.yaml on free
// loopback ports: Envoy, three nodes that mesh by themselves, and a backend.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"extauthz/tools/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	r, err := rig.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()

	rules, err := rig.RepoPath("config/rules/example.yaml")
	if err != nil {
		return err
	}
	fmt.Println("Starting three nodes, Envoy and a backend...")
	cluster, err := r.Cluster(ctx, rig.Embedded, 3, rig.NodeConfig{Rules: rules})
	if err != nil {
		return err
	}
	envoy, err := r.ExampleEnvoy(ctx, cluster)
	if err != nil {
		return err
	}

	fmt.Printf("\n  Envoy   %s  pid %d  http://%s/stats?filter=ratelimit\n", envoy.Listen, envoy.PID(), envoy.Admin)
	for i, n := range cluster.Nodes {
		fmt.Printf("  node %d  %s  pid %d  http://%s/metrics\n", i+1, n.GRPC, n.PID(), n.HTTP)
	}
	fmt.Printf(`
Each client address may make 5 requests a minute, and Envoy asks the nodes in turn.
In another terminal, make six. The last gets a 429:

  curl -i '%s/[1-6]'

Ctrl-C stops everything.
`, envoy.URL())
	<-ctx.Done()
	return nil
}
