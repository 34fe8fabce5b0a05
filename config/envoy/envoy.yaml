# Envoy on port 10000, in front of a backend on 8000. It asks three extauthz nodes
# on 8081 to 8083, which serve config/rules/example.yaml. See docs/envoy.md.
static_resources:
  listeners:
    - name: ingress
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                # Without this, remote_address is whatever the client writes in X-Forwarded-For.
                use_remote_address: true
                # Tells the nodes how the backend is doing, for adaptive limits.
                access_log:
                  - name: envoy.access_loggers.http_grpc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                      common_config:
                        log_name: extauthz
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: extauthz}}
                        buffer_flush_interval: 0.1s
                      # Without this, latency leaves out the wait in Envoy's queue for the backend.
                      additional_response_headers_to_log: [x-envoy-upstream-service-time]
                route_config:
                  virtual_hosts:
                    - name: backend
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: backend}
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          # Each item is a descriptor, and each action is one of its entries.
                          rate_limits:
                            - actions: [{remote_address: {}}]
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: example
                      # After this long, or on any error, Envoy lets the request through.
                      timeout: 0.1s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: extauthz}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: extauthz
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      # A call past a breaker is an error, so at the default of 1,024 a flood would go unlimited.
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000}]
      # Nodes that are catching up or draining get no calls.
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          healthy_threshold: 1
          unhealthy_threshold: 2
      # However few are healthy, ask only those.
      common_lb_config: {healthy_panic_threshold: {value: 0}}
      load_assignment:
        cluster_name: extauthz
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8083}}}

    - name: backend
      load_assignment:
        cluster_name: backend
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}
