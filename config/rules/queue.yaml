# Smooths bursts: each client's calls wait their turn, and reach the backend 100 ms apart.
domain: queue

sources:
  client: {from: header.x-api-key}

descriptors:
  - key: client
    rate_limit:
      unit: second
      requests_per_unit: 10
      algorithm: leaky_bucket
      max_delay: 1s    # a call that would wait longer is refused at once
