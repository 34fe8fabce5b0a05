# Slows password guessing at one endpoint, and leaves the rest of the site alone.
domain: login

sources:
  method: {from: method}
  path: {from: path, lowercase: true}    # /Login/, //login and /login?x=1 are all /login
  address: {from: remote_address}        # behind a load balancer, add trusted_hops: 1

descriptors:
  - key: method
    value: POST
    descriptors:
      - key: path
        value: /login
        descriptors:
          - key: address
            rate_limit:    # a list: both must allow
              - {unit: minute, requests_per_unit: 5}
              - {unit: hour, requests_per_unit: 20}
