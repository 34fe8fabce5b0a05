# Limits that shrink while the backend struggles. See docs/adaptive.md.
domain: adaptive

# The systems to protect. Any one signal over its target reduces limits.
load:
  backend:
    # Measured from Envoy's access log, for its cluster named backend.
    envoy: {cluster: backend, latency_p95: 200ms, error_rate: 5%}

descriptors:
  - key: remote_address
    rate_limit:
      unit: minute
      requests_per_unit: 6000
      # The heaviest addresses are slowed first, and each keeps 1% of its limit.
      adaptive: {load: backend, floor: 1%}
