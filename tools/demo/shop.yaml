# The rules that the demo's own traffic meets.
domain: shop

load:
  backend:
    envoy: {cluster: backend, latency_p95: 200ms}

descriptors:
  - key: client
    descriptors:
      - key: endpoint
        value: /search
        rate_limit: {unit: second, requests_per_unit: 150, adaptive: {load: backend}}
      - key: endpoint
        value: /orders
        rate_limit: {unit: second, requests_per_unit: 50, adaptive: {load: backend, priority: high}}
      - key: endpoint
        value: /reports
        rate_limit: {unit: second, requests_per_unit: 4, algorithm: token_bucket, burst: 10}
      - key: endpoint
        value: /login
        rate_limit: {unit: minute, requests_per_unit: 30, count_denied: true}
      - key: endpoint
        value: /feed
        shadow_mode: true
        rate_limit: {unit: second, requests_per_unit: 3}
