# Prometheus alerting rules. The chart wraps them in a PrometheusRule; elsewhere, name this in `rule_files`.
groups:
  - name: memsieve
    rules:
      - alert: MemsieveDown
        expr: up == 0 and on (job, instance) max_over_time(memsieve_workers[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "memsieve at {{ $labels.instance }} doesn't answer."

      - alert: MemsieveLedgerDown
        expr: memsieve_ledger_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "memsieve at {{ $labels.instance }} can't write its ledger, so it releases no memory."

      - alert: MemsieveRequestsFailing
        expr: |
          sum by (job, route) (rate(memsieve_requests_total{status=~"5.."}[5m]))
            / sum by (job, route) (rate(memsieve_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.route }} fail. The label `error` says why."

      - alert: MemsieveUpstreamFailing
        expr: |
          sum by (job, upstream) (rate(memsieve_upstream_calls_total{outcome!~"ok|refused"}[5m]))
            / sum by (job, upstream) (rate(memsieve_upstream_calls_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to upstream {{ $labels.upstream }} fail."

      - alert: MemsieveSlow
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (
            rate(memsieve_added_latency_seconds_bucket{route=~"/proxy/.+|/v1/memory/govern"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "memsieve adds {{ $value | humanizeDuration }} to the slowest 1% of the requests to {{ $labels.route }}."

      - alert: MemsieveWorkerMissing
        expr: memsieve_workers < memsieve_workers_wanted
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A worker at {{ $labels.instance }} is stuck or can't start. The log says why."

      - alert: MemsievePolicyRefused
        expr: memsieve_policy_refused == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The policy file at {{ $labels.instance }} is refused. The last good one holds, and no new process can start."

      - alert: MemsieveRuleFailing
        expr: sum by (job, upstream) (increase(memsieve_rule_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A rule fails on some memories, which are withheld. `memsieve explain` names it."

      - alert: MemsieveWrongOwner
        expr: sum by (job, upstream) (increase(memsieve_reasons_total{reason="wrong_owner"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A retrieval found another owner's memory: a filter is missing, or the store ignored it."

      - alert: MemsievePlantedInstruction
        expr: sum by (job, upstream) (increase(memsieve_reasons_total{reason="planted_instruction"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A retrieval found a planted instruction. See `memsieve review`."
