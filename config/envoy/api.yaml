# extauthz generate envoy --rules config/rules/api.yaml --service 127.0.0.1:8081,127.0.0.1:8082,127.0.0.1:8083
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
                        envoy.filters.http.ratelimit:
                          '@type': type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            - actions:
                                - generic_key:
                                    descriptor_value: header.x-api-key,path,peer
                                    descriptor_key: extauthz.request
                                - extension:
                                    name: envoy.rate_limit_descriptors.expr
                                    typed_config:
                                      '@type': type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                                      descriptor_key: header.x-api-key
                                      skip_if_error: true
                                      text: request.headers["x-api-key"]
                                - request_headers: {header_name: ':path', descriptor_key: path, skip_if_absent: true}
                                - extension:
                                    name: peer
                                    typed_config:
                                      '@type': type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.DirectSourceIPInput
                            - actions:
                                - metadata:
                                    descriptor_key: extauthz.release
                                    metadata_key: {key: envoy.filters.http.ratelimit, path: [{key: lease}]}
                              apply_on_stream_done: true
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      timeout: 0.100s
                      rate_limit_service:
                        grpc_service: {envoy_grpc: {cluster_name: extauthz}}
                        transport_api_version: V3
                      disable_x_envoy_ratelimited_header: true
                  - name: envoy.filters.http.router
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                use_remote_address: true
                skip_xff_append: true
                local_reply_config:
                  mappers:
                    - filter:
                        metadata_filter:
                          matcher:
                            filter: envoy.filters.http.ratelimit
                            path: [{key: status}]
                            value: {present_match: true}
                          match_if_key_not_found: false
                      status_code: 403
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
