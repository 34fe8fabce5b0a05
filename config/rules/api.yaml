# An API platform's policy. The amounts are small, so that it is easy to try.
domain: api

# Where each key comes from in an HTTP request.
sources:
  client: {from: header.x-api-key}
  endpoint: {from: path, templates: ["/v3/campaign/{id}", "/v3/reports/{id}"]}    # any other path is "other"
  address: {from: remote_address}

# Accounts that are throttled as one.
groups:
  client:
    acme: [acme-reporting, acme-bidding]

descriptors:
  - key: client
    # Four calls at a time for each client or group, over all endpoints.
    rate_limit: {concurrent: 4}
    descriptors:
      # Each client or group, on each endpoint.
      - key: endpoint
        rate_limit:
          unit: minute
          requests_per_unit: 20
          count_denied: true    # a client stays throttled until it slows down
          overrides:
            - {group: acme, requests_per_unit: 30}

  # Calls without a key count by address.
  - key: client
    absent: true
    descriptors:
      - key: address
        rate_limit: {unit: minute, requests_per_unit: 5}
