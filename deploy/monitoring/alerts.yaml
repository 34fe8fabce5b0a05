# Prometheus alert rules. They take one job to be one cluster.
groups:
  - name: extauthz
    rules:
      - alert: ExtauthzAbsent
        expr: absent(extauthz_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node is ready, so proxies either let every request through or refuse them all."
      - alert: ExtauthzNotReady
        expr: extauthz_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. See its log."
      - alert: ExtauthzMinority
        expr: extauthz_minority == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost most of its peers, and admits only its part of each limit."
      - alert: ExtauthzBusUnreachable
        expr: extauthz_bus_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reaches neither NATS nor another node."
      - alert: ExtauthzLateDecisions
        expr: sum by (job) (rate(extauthz_late_decisions_total[5m])) / sum by (job) (rate(extauthz_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of calls are decided without peers' answers, so limits may be inexact. Check CPU and the network."
      - alert: ExtauthzSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(extauthz_call_duration_seconds_bucket[5m]))) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 20 ms for 1% of calls, which is Envoy's default timeout."
      - alert: ExtauthzCallFaults
        expr: sum by (job, fault) (rate(extauthz_call_faults_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls keep getting no verdict from the limiter ({{ $labels.fault }})."
      - alert: ExtauthzReloadFailed
        expr: extauthz_rules_last_load_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps earlier rules, because the files have errors. Run extauthz check."
      - alert: ExtauthzRulesDiffer
        expr: count by (job) (count by (job, version) (extauthz_rules_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes have different rules. Give them the same files."
      - alert: ExtauthzUnknownDomain
        expr: sum by (job, domain) (rate(extauthz_unknown_domain_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls for {{ $labels.domain }} pass unlimited, because it has no rules."
      - alert: ExtauthzMissingInput
        expr: sum by (job, domain, input) (rate(extauthz_missing_input_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Limits of {{ $labels.domain }} are skipped for lack of {{ $labels.input }}. Run extauthz generate again."
      - alert: ExtauthzLeasesUnreleased
        expr: extauthz_leases_unreleased == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Envoy does not report the end of streams to {{ $labels.instance }}. Run extauthz generate again."
      - alert: ExtauthzTableFull
        expr: rate(extauthz_table_evictions_total[5m]) + rate(extauthz_table_overflows_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops or shares counts. Raise --max-memory."
      - alert: ExtauthzStateNotSaved
        expr: extauthz_state_saving == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its counts. See its log."
      - alert: ExtauthzTLSReloadFailed
        expr: extauthz_tls_last_load_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its TLS files, and keeps earlier ones."
      - alert: ExtauthzCertificateExpiring
        expr: extauthz_tls_certificate_expiry_timestamp_seconds - time() < 3600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than an hour left."
      - alert: ExtauthzLimitsReduced
        expr: max by (job, load) (extauthz_load_state{state="reducing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Limits have been reduced for 15 minutes to protect {{ $labels.load }}."
      - alert: ExtauthzFloorsHoldLoad
        expr: max by (job, load) (extauthz_load_state{state="floored"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Floors hold {{ $labels.load }} over target. Lower them, or add capacity."
      - alert: ExtauthzSignalUnusable
        expr: max by (job, load, signal) (extauthz_load_signal_health{health=~"failed|empty|invalid"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.signal }} has no usable value, so it does not protect {{ $labels.load }}."
