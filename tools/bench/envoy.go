package main

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
)

// envoyConfig limits each x-client through any rate-limit service, and fails where a
// call does. Its second listener is the backend.
const envoyConfig = `
static_resources:
  listeners:
    - address: %[1]s
      filter_chains:
        - filters:
            - name: front
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: front
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes: [{match: {prefix: /}, route: {cluster: backend}}]
                      rate_limits: [{actions: [{request_headers: {header_name: x-client, descriptor_key: client}}]}]
                http_filters:
                  - name: limit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: bench
                      timeout: 5s
                      failure_mode_deny: true
                      rate_limit_service: {transport_api_version: V3, grpc_service: {envoy_grpc: {cluster_name: service}}}
                  - &router
                    name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    - address: %[2]s
      filter_chains:
        - filters:
            - name: back
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: back
                route_config:
                  virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, direct_response: {status: 200}}]}]
                http_filters: [*router]
  clusters:
    - name: service
      typed_extension_protocol_options: &http2
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment: {cluster_name: service, endpoints: [{lb_endpoints: [%[3]s]}]}
    - name: backend
      typed_extension_protocol_options: *http2
      load_assignment: {cluster_name: backend, endpoints: [{lb_endpoints: [{endpoint: {address: %[2]s}}]}]}
`

// startEnvoy puts an Envoy before the server, on the generator's core.
func (s *stage) startEnvoy(ctx context.Context) ([]netip.AddrPort, error) {
	front, err := s.rig.Addr()
	if err != nil {
		return nil, err
	}
	back, err := s.rig.Addr()
	if err != nil {
		return nil, err
	}
	var endpoints []string
	for _, addr := range s.target.grpc {
		endpoints = append(endpoints, "{endpoint: {address: "+socket(addr)+"}}")
	}
	_, err = s.rig.Envoy(ctx, fmt.Sprintf(envoyConfig, socket(front), socket(back), strings.Join(endpoints, ", ")), front, s.generatorCore)
	return []netip.AddrPort{front}, err
}

func socket(addr netip.AddrPort) string {
	return fmt.Sprintf("{socket_address: {address: %q, port_value: %d}}", addr.Addr(), addr.Port())
}
