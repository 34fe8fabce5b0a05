// Demo runs config/envoy/envoy.yaml and config/rules/example.yaml on free
// loopback ports: Envoy, three nodes that mesh by themselves, and a backend.
// It adds traffic to watch on the page, with a route and rules of its own.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"extauthz/tools/rig"
)

//go:embed route.yaml
var route string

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

	// Relative paths keep the rules' places short on the page.
	const rules, shop = "config/rules/example.yaml", "tools/demo/shop.yaml"
	root, err := rig.RepoPath(".")
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	fmt.Println("Starting three nodes, Envoy and a backend...")
	cluster, err := r.Cluster(ctx, rig.Embedded, 3, rig.NodeConfig{Rules: rules, Args: []string{"--rules", shop}})
	if err != nil {
		return err
	}
	upstream, err := r.Serve(backend())
	if err != nil {
		return err
	}
	const routes, indent = " routes:", "\n                        "
	envoy, err := r.ExampleEnvoyBefore(ctx, upstream, cluster,
		rig.Edit{Old: routes, New: routes + strings.ReplaceAll("\n"+route, "\n", indent)})
	if err != nil {
		return err
	}

	fmt.Printf("\n  Envoy   %s  pid %d  http://%s/stats?filter=ratelimit\n", envoy.Listen, envoy.PID(), envoy.Admin)
	for i, n := range cluster.Nodes {
		fmt.Printf("  node %d  %s  pid %d  http://%s/metrics\n", i+1, n.GRPC, n.PID(), n.HTTP)
	}
	fmt.Printf(`
Watch the demo's own traffic. A crawler overloads the backend for %v in every %v:

  http://%s/

Each client address may make 5 requests a minute, and Envoy asks the nodes in turn.
In another terminal, make six. The last gets a 429:

  curl -i '%s/[1-6]'

Ctrl-C stops everything.
`, surgeEnd-surgeStart, cycle, cluster.Nodes[0].Admin, envoy.URL())

	hour, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	makeTraffic(hour, envoy.URL())
	if ctx.Err() == nil {
		fmt.Println("The demo's traffic has stopped after an hour. The rest still runs.")
	}
	<-ctx.Done()
	return nil
}
