# Alerting rules for Prometheus. They take the scrape job to be called `ottla`.
groups:
  - name: ottla
    rules:
      - alert: OttlaDown
        expr: up{job="ottla"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down, or has been starting for two minutes"

      - alert: OttlaCannotServe
        expr: ottla_problem{kind=~"task_died|no_majority|fenced|volume_full|volume_stalled|leaderless_partitions|below_min_in_sync_partitions|view_stale"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.instance }}; its /readyz has the remedy"

      - alert: OttlaDegraded
        expr: ottla_problem{kind=~"volume_failed|under_replicated_partitions|tier_failing|backup_behind|policy_failing|policy_rejected|retention_paused"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.instance }}; its /readyz has the remedy"

      - alert: OttlaVolumeFilling
        expr: predict_linear(ottla_volume_used_bytes[1h], 4 * 3600) > 0.95 * ottla_volume_capacity_bytes
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} of {{ $labels.instance }} will be full in four hours"

      - alert: OttlaSlowSyncs
        expr: histogram_quantile(0.99, rate(ottla_volume_sync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} of {{ $labels.instance }} keeps producers waiting"
