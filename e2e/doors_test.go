package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"extauthz/tools/rig"
)

func TestBothDoorsFailOpenUnlessTold(t *testing.T) {
	r := begin(t)
	rules := writeRules(t, r, escapeRules(requestEscapes[:1]))
	c, err := r.Cluster(t.Context(), rig.Alone, 1, rig.NodeConfig{Rules: rules})
	must(t, err)
	byStatus := map[int]map[string]*rig.Envoy{200: startDoors(t, r, c, rules), 500: startDoors(t, r, c, rules, "--fail-closed")}
	must(t, c.Nodes[0].Kill())
	for status, envoys := range byStatus {
		for door, e := range envoys {
			if _, err := (rawRequest{}).expect(t.Context(), e, status); err != nil {
				t.Errorf("%s: %v", door, err)
			}
		}
	}
}

// streamEndRules need all that a proxy reports after a call. The load's cluster is an argument.
const streamEndRules = `domain: doors
sources:
  run: {from: header.x-run}
  address: {from: remote_address, trusted_hops: 1}
load:
  backend: {envoy: {cluster: %q, latency_p95: 20s}}
descriptors:
  - key: run
    descriptors:
      - key: address
        rate_limit:
          - {concurrent: 1, lease: 10m}
          - {unit: hour, requests_per_unit: 100, cost: {from: response_header.x-rows}, status: 403}
          - {unit: second, requests_per_unit: 1000, adaptive: {load: backend}}
`

// checkStreamEnd sees a slot freed, a response's cost charged, a 403 and an access log.
func checkStreamEnd(t *testing.T, c *rig.Cluster, e *rig.Envoy) {
	t.Helper()
	// Reports travel after the response, so each request is repeated until they are in.
	for _, step := range []struct{ rows, status int }{{0, 200}, {0, 200}, {100, 200}, {0, 403}} {
		req := withHeaders("X-Run: "+t.Name(), "X-Forwarded-For: 192.0.2.1", fmt.Sprint("Reply-X-Rows: ", step.rows))
		must(t, e.Await(t.Context(), func(ctx context.Context) error {
			resp, err := req.expect(ctx, e, step.status)
			if err == nil && resp.Header.Get("X-RateLimit-Limit") == "" {
				t.Errorf("no verdict: %v", resp)
			}
			return err
		}))
	}
	must(t, rig.Poll(t.Context(), func(ctx context.Context) error {
		entries, err := c.Metric(ctx, "extauthz_access_log_entries_total")
		if err == nil && entries == 0 {
			err = errors.New("no node got the access log")
		}
		return err
	}))
}

func TestBothDoorsReportTheEndOfAStream(t *testing.T) {
	for _, door := range bothDoors {
		t.Run(door, func(t *testing.T) {
			r := begin(t)
			rules := writeRules(t, r, fmt.Sprintf(streamEndRules, "orders"))
			c := startCluster(t, r, rig.External, rules)
			e, err := r.GeneratedEnvoy(t.Context(), c, rules, door, mirrorBackend(t, r), "--timeout", "20s")
			must(t, err)
			checkStreamEnd(t, c, e)
			if calls, err := e.Metric(t.Context(), "envoy_cluster_upstream_rq_total", `envoy_cluster_name="orders"`); calls == 0 {
				t.Errorf("the upstream lacks the name of the load's cluster: %v", err)
			}
		})
	}
}
