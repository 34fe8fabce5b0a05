# extauthz generate envoy --rules config/rules/api.yaml --service 127.0.0.1:8081,127.0.0.1:8082,127.0.0.1:8083 --door authz
#
# Written by `extauthz generate envoy` for the domain "api".
# Requests with no verdict within 100ms pass.
# Run it with `envoy -c FILE`. See docs/envoy.md.
static_resources:
  listeners:
    - name: ingress
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                route_config:
                  virtual_hosts:
                    - name: upstream
                      domains: ['*']
                      routes:
                        - {name: upstream, match: {prefix: /}, route: {cluster: backend}}
                      request_headers_to_add:
                        - header:
                            key: x-forwarded-for
                            value: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%'
                      typed_per_filter_config:
                        envoy.filters.http.ext_authz:
                          '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                          check_settings: {context_extensions: {domain: api}}
                        envoy.filters.http.ratelimit:
                          '@type': type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            - actions:
                                - metadata:
                                    descriptor_key: extauthz.release
                                    metadata_key: {key: envoy.filters.http.ext_authz, path: [{key: lease}]}
                              apply_on_stream_done: true
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      grpc_service: {envoy_grpc: {cluster_name: extauthz}, timeout: 0.100s}
                      transport_api_version: V3
                      failure_mode_allow: true
                      status_on_error: {code: InternalServerError}
                      metadata_context_namespaces: [envoy.filters.http.jwt_authn]
                      encode_raw_headers: true
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      timeout: 0.100s
                      rate_limit_service:
                        grpc_service: {envoy_grpc: {cluster_name: extauthz}}
                        transport_api_version: V3
                  - name: envoy.filters.http.router
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                use_remote_address: true
                skip_xff_append: true
  clusters:
    - name: extauthz
      load_assignment:
        cluster_name: extauthz
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address: {socket_address: {address: 127.0.0.1, port_value: 8081}}
              - endpoint:
                  address: {socket_address: {address: 127.0.0.1, port_value: 8082}}
              - endpoint:
                  address: {socket_address: {address: 127.0.0.1, port_value: 8083}}
      health_checks:
        - timeout: 1s
          interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
          grpc_health_check: {}
          no_traffic_interval: 1s
      circuit_breakers:
        thresholds: [{max_pending_requests: 100000, max_requests: 100000}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      common_lb_config: {healthy_panic_threshold: {}}
    - name: backend
      load_assignment:
        cluster_name: backend
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address: {socket_address: {address: 127.0.0.1, port_value: 8000}}
