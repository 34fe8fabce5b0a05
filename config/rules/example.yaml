# The domain is the name that the proxy sends with each call.
domain: example

descriptors:
  # With no value, each address has a count of its own.
  - key: remote_address
    rate_limit:
      unit: minute
      requests_per_unit: 5
