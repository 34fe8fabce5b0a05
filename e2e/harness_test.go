// Package e2e tests the extauthz binary from outside, with real Envoy and real
// NATS. `make test` installs both.
package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"extauthz/tools/rig"
)

const exampleRules = "../config/rules/example.yaml"

// build makes sure that the tests run today's source.
var build = sync.OnceValue(func() error { return rig.Build("build", "bin/demo") })

// begin opens every test.
func begin(t *testing.T) *rig.Rig {
	t.Helper()
	must(t, build())
	t.Parallel()
	return rig.ForTest(t)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEachBus(t *testing.T, test func(*testing.T, rig.Bus)) {
	t.Parallel()
	for _, bus := range []rig.Bus{rig.External, rig.Embedded} {
		t.Run(string(bus), func(t *testing.T) { test(t, bus) })
	}
}

// userRules limits each user in the domain "example".
func userRules(limit string) string {
	return "domain: example\ndescriptors:\n  - key: user\n    rate_limit: {" + limit + "}\n"
}

func perHour(amount int) string {
	return userRules(fmt.Sprintf("unit: hour, requests_per_unit: %d", amount))
}

func writeRules(t *testing.T, r *rig.Rig, rules string) string {
	t.Helper()
	path, err := r.WriteFile("rules.yaml", rules)
	must(t, err)
	return path
}

func startCluster(t *testing.T, r *rig.Rig, bus rig.Bus, rulesPath string) *rig.Cluster {
	t.Helper()
	c, err := r.Cluster(t.Context(), bus, 3, rig.NodeConfig{Rules: rulesPath})
	must(t, err)
	return c
}

func startNode(t *testing.T, r *rig.Rig, config rig.NodeConfig) *rig.Node {
	t.Helper()
	n, err := r.Node(config)
	must(t, err)
	must(t, n.AwaitReady(t.Context()))
	return n
}

// startEnvoy runs the example with timeouts that a busy machine cannot reach.
func startEnvoy(t *testing.T, r *rig.Rig, c *rig.Cluster, edits ...rig.Edit) *rig.Envoy {
	t.Helper()
	e, err := r.ExampleEnvoy(t.Context(), c, append(edits,
		rig.Edit{Old: "timeout: 0.1s", New: "timeout: 20s"},
		rig.Edit{Old: "timeout: 1s", New: "timeout: 20s"},
	)...)
	must(t, err)
	return e
}

// exactly runs a scenario whose verdicts must be exact. Only a late decision
// excuses a failure, and earns another try on a fresh key.
func exactly(t *testing.T, c *rig.Cluster, scenario func(key string) error) {
	t.Helper()
	unlessLate(t, func(try int) (int, error) {
		before, err := c.LateDecisions(t.Context())
		must(t, err)
		failure := scenario(fmt.Sprintf("%s-%d", t.Name(), try))
		after, err := c.LateDecisions(t.Context())
		must(t, err)
		return after - before, failure
	})
}

func unlessLate(t *testing.T, attempt func(try int) (late int, failure error)) {
	t.Helper()
	const tries = 15
	for try := 1; ; try++ {
		late, failure := attempt(try)
		if failure == nil {
			return
		}
		if late == 0 || try == tries {
			t.Fatalf("try %d, with %d late decisions: %v", try, late, failure)
		}
		t.Logf("trying again after %d late decisions: %v", late, failure)
	}
}

// headers are a request's.
type headers map[string]string

func send(ctx context.Context, url string, h headers) (rig.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return rig.Response{}, err
	}
	for name, value := range h {
		req.Header.Set(name, value)
	}
	return rig.Do(req)
}

// expect sends the same request once for each status, and returns the last response.
func expect(ctx context.Context, e *rig.Envoy, h headers, statuses ...int) (resp rig.Response, err error) {
	for i, want := range statuses {
		if resp, err = send(ctx, e.URL(), h); err != nil {
			return resp, err
		}
		if resp.Status != want {
			return resp, fmt.Errorf("request %d of %v with %q: status %d, headers %v", i+1, statuses, h, resp.Status, resp.Header)
		}
	}
	return resp, nil
}

func dial(t *testing.T, n *rig.Node) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(n.GRPC.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ask charges a key's value on one node, with a stock gRPC client. Zero hits only look.
func ask(t *testing.T, n *rig.Node, key, value string, hits uint64) *rlsv3.RateLimitResponse_DescriptorStatus {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	conn := dial(t, n)
	defer conn.Close()
	resp, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{
		Domain: "example",
		Descriptors: []*commonv3.RateLimitDescriptor{{
			Entries:    []*commonv3.RateLimitDescriptor_Entry{{Key: key, Value: value}},
			HitsAddend: wrapperspb.UInt64(hits),
		}},
	})
	must(t, err)
	if len(resp.GetStatuses()) != 1 {
		t.Fatalf("want one status: %v", resp)
	}
	return resp.GetStatuses()[0]
}

// balance checks a node's view of a key's value.
func balance(t *testing.T, n *rig.Node, key, value string, remaining, limit uint32) error {
	t.Helper()
	s := ask(t, n, key, value, 0)
	if s.GetLimitRemaining() != remaining || s.GetCurrentLimit().GetRequestsPerUnit() != limit {
		return fmt.Errorf("%s=%s on %s: want %d of %d left, got %v", key, value, n.GRPC, remaining, limit, s)
	}
	return nil
}

// awaitBalance waits for news that travels without a caller waiting for it.
func awaitBalance(t *testing.T, nodes []*rig.Node, key, value string, remaining, limit uint32) error {
	t.Helper()
	for _, n := range nodes {
		if err := n.Await(t.Context(), func(context.Context) error { return balance(t, n, key, value, remaining, limit) }); err != nil {
			return err
		}
	}
	return nil
}
