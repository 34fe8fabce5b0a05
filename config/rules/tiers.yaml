# An amount for each user that depends on their tier. Both come from a JWT that Envoy has verified.
domain: tiers

sources:
  tier: {from: claim.tier}
  user: {from: claim.user_id}    # text or a number

descriptors:
  # Every tier, and none, shares one count here, so a user who changes tier keeps what they have spent.
  # A rule for each tier would give them a count in each.
  - key: tier
    value: "*"
    share_threshold: true
    descriptors:
      - key: user
        rate_limit:
          unit: minute
          requests_per_unit: 5    # any tier that is not listed below
          overrides:
            - {key: tier, value: pro, requests_per_unit: 10}
            - {key: tier, value: enterprise, requests_per_unit: 20}
