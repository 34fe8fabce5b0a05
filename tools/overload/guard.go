package overload

import (
	"context"
	"fmt"
	"net/http"

	"extauthz/tools/rig"
)

// Guard is a way to protect the backend. All keep the same per-minute limits.
type Guard struct {
	Name    string
	rules   string
	filters string // Envoy's, between the rate-limit filter and the router
}

// The guards to compare.
var (
	Static = Guard{Name: "Static limits", rules: clientRules("")}

	// Concurrency steers the same percentile to the same target: with the filter's
	// headroom, 160 ms settles just under 200. A fixed value also spares it the
	// spells in which it admits almost nothing to measure the idle backend. It
	// oscillates if it updates faster than calls finish, as at the usual 0.1s.
	Concurrency = Guard{Name: "Envoy's adaptive concurrency", rules: clientRules(""), filters: `
                  - name: envoy.filters.http.adaptive_concurrency
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.adaptive_concurrency.v3.AdaptiveConcurrency
                      gradient_controller_config:
                        sample_aggregate_percentile: {value: 95}
                        concurrency_limit_params: {concurrency_update_interval: 0.25s}
                        min_rtt_calc_params: {fixed_value: 0.16s, buffer: {value: 0}, min_concurrency: 10}`}

	Adaptive = Guard{Name: "extauthz", rules: clientRules(", adaptive: {load: backend}") + fmt.Sprintf(`
load:
  backend:
    envoy: {cluster: backend, latency_p95: %v}
`, Target)}
)

func clientRules(more string) string {
	return fmt.Sprintf(`domain: example
descriptors:
  - key: client
    rate_limit: {unit: minute, requests_per_unit: %d%s}
`, FullLimit, more)
}

// start runs the example's Envoy, access log included, before three nodes and the backend.
func (g Guard) start(ctx context.Context, r *rig.Rig, backend http.Handler) (*rig.Envoy, error) {
	addr, err := r.Serve(backend)
	if err != nil {
		return nil, err
	}
	cluster, err := startCluster(ctx, r, 3, g.rules)
	if err != nil {
		return nil, err
	}
	const router = "\n                  - name: envoy.filters.http.router"
	return r.ExampleEnvoyBefore(ctx, addr, cluster,
		rig.Edit{Old: "{remote_address: {}}", New: "{request_headers: {header_name: x-client, descriptor_key: client}}"},
		// As behind another proxy, Envoy keeps the client's loggedHeaders.
		rig.Edit{Old: "use_remote_address: true", New: "http2_protocol_options: {max_concurrent_streams: 100000}"},
		rig.Edit{Old: "route: {cluster: backend}", New: fmt.Sprintf("route: {cluster: backend, timeout: %v}", Timeout)},
		rig.Edit{Old: router, New: g.filters + router},
		rig.Edit{Old: "\n    - name: backend\n", New: `
    - name: backend
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {max_concurrent_streams: 100000}}
`})
}

func startCluster(ctx context.Context, r *rig.Rig, nodes int, rules string) (*rig.Cluster, error) {
	path, err := r.WriteFile("rules.yaml", rules)
	if err != nil {
		return nil, err
	}
	bus := rig.Embedded
	if nodes == 1 {
		bus = rig.Alone
	}
	return r.Cluster(ctx, bus, nodes, rig.NodeConfig{Rules: path})
}
