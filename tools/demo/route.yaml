# An Envoy route for the demo's own traffic. Its rate limits replace the example's, which are left to curl.
- match: {prefix: /, headers: [{name: x-client, present_match: true}]}
  route: {cluster: backend}
  typed_per_filter_config:
    envoy.filters.http.ratelimit:
      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
      domain: shop
      rate_limits:
        - actions:
            - request_headers: {header_name: x-client, descriptor_key: client}
            - request_headers: {header_name: ":path", descriptor_key: endpoint}
