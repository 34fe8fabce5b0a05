# A daily budget of tokens, where only the backend knows what a call cost.
domain: tokens

sources:
  client: {from: header.x-api-key}

descriptors:
  - key: client
    rate_limit:
      unit: day
      requests_per_unit: 1000
      # A call is admitted while anything is left, and charged when its response ends.
      cost: {from: response_header.x-tokens-used}
      status: 403    # retrying soon will not help
