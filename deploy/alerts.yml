# Prometheus rules for one Execution Space, whose replicas are each scraped under the job `harness`.
groups:
  - name: harness-control-plane
    rules:
      - alert: HarnessDown
        expr: absent(up{job="harness"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica answers. Read their logs; a replica cannot start without PostgreSQL.

      - alert: HarnessReplicaDown
        expr: up{job="harness"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: HarnessDatabaseDown
        expr: max(harness_database_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica reaches the PostgreSQL primary.

      - alert: HarnessReplicaCutOff
        expr: harness_database_up == 0 and on () max(harness_database_up) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach PostgreSQL, though another replica can."

      - alert: HarnessDatabaseQueue
        expr: harness_database_waiting > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls on {{ $labels.instance }} queue for PostgreSQL. Look for locks, or raise --database-connections.

      # Every other code is a refusal, which is the caller's to mend.
      - alert: HarnessCallsFailing
        expr: |
          sum(rate(harness_rpc_duration_seconds_count{code=~"INTERNAL|UNAVAILABLE"}[5m]))
            / sum(rate(harness_rpc_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail."

      # Only these three, because long polls are slow by design.
      - alert: HarnessCallsSlow
        expr: |
          histogram_quantile(0.99, sum by (le) (
            rate(harness_rpc_duration_seconds_bucket{rpc=~"create_work|send_message|report"}[5m])
          )) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One write in a hundred takes over a second. Look at PostgreSQL's disk and locks.

  # Every replica reports the same counts of runs, hence `max`. There is no rule on harness_alerts_open: those alerts
  # include ordinary reviews, and already reach the Team's Host.
  - name: harness-teams
    rules:
      - alert: HarnessRunsStranded
        expr: max(harness_runs_stranded) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Open runs whose Node is offline: {{ $value }}. See `harness node list`."

      # The floor keeps one bad turn in a quiet space from counting as a trend.
      - alert: HarnessTurnsFailing
        expr: |
          sum(increase(harness_turns_total{outcome=~"failed|lost"}[30m])) >= 5
            and
          sum(increase(harness_turns_total{outcome=~"failed|lost"}[30m]))
            / sum(increase(harness_turns_total[30m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of turns fail or are lost. Look at the providers' logins and the Nodes' logs.

      - alert: HarnessRunsPaused
        expr: max(harness_runs_paused) > 0
        for: 4h
        labels: { severity: info }
        annotations:
          summary: "Paused runs: {{ $value }}. There has been at least one for four hours."
