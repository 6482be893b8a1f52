# Tests of alerts.yml, for `promtool test rules`. Each series has one sample a minute.
rule_files: [alerts.yml]

tests:
  - name: one replica down is a warning, and the last one is critical
    interval: 1m
    input_series:
      - { series: 'up{job="harness", instance="a"}', values: 0x20 }
      - { series: 'up{job="harness", instance="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: HarnessReplicaDown }
      - eval_time: 9m
        alertname: HarnessReplicaDown
        exp_alerts:
          - exp_labels: { severity: warning, job: harness, instance: a }
            exp_annotations: { summary: a does not answer. }
      - { eval_time: 11m, alertname: HarnessDown }
      - eval_time: 12m
        alertname: HarnessDown
        exp_alerts: &down
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No replica answers. Read their logs; a replica cannot start without PostgreSQL.

  - name: replicas that vanish from discovery are down too
    interval: 1m
    input_series:
      - { series: 'up{job="harness", instance="a"}', values: 1 stale }
    alert_rule_test:
      - { eval_time: 3m, alertname: HarnessDown, exp_alerts: *down }

  - name: a replica that is cut off is told apart from a database that is down
    interval: 1m
    input_series:
      - { series: 'harness_database_up{instance="a"}', values: 0x20 }
      - { series: 'harness_database_up{instance="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { eval_time: 9m, alertname: HarnessDatabaseDown }
      - eval_time: 9m
        alertname: HarnessReplicaCutOff
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a cannot reach PostgreSQL, though another replica can." }
      - { eval_time: 11m, alertname: HarnessReplicaCutOff }
      - eval_time: 11m
        alertname: HarnessDatabaseDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No replica reaches the PostgreSQL primary. }

  - name: a queue for connections counts only if it lasts
    interval: 1m
    input_series:
      - { series: 'harness_database_waiting{instance="a"}', values: 3x6 }
      - { series: 'harness_database_waiting{instance="b"}', values: 9 9 9 0 9 9 9 }
    alert_rule_test:
      - eval_time: 6m
        alertname: HarnessDatabaseQueue
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Calls on a queue for PostgreSQL. Look for locks, or raise --database-connections.

  - name: failures count, and refusals do not
    interval: 1m
    input_series:
      - { series: 'harness_rpc_duration_seconds_count{code="OK"}', values: 0+50x40 }
      - { series: 'harness_rpc_duration_seconds_count{code="LIMIT_EXCEEDED"}', values: 0+40x40 }
      - { series: 'harness_rpc_duration_seconds_count{code="INTERNAL"}', values: 0x19 0+5x20 }
      - { series: 'harness_rpc_duration_seconds_count{code="UNAVAILABLE"}', values: 0x19 0+5x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: HarnessCallsFailing }
      - eval_time: 40m
        alertname: HarnessCallsFailing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: 10% of calls fail. }

  - name: slow writes count, and long polls do not
    interval: 1m
    input_series:
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="long_poll", le="0.5"}', values: 0x40 }
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="long_poll", le="5"}', values: 0x40 }
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="long_poll", le="+Inf"}', values: 0+100x40 }
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="report", le="0.5"}', values: 0+100x19 2000+90x20 }
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="report", le="5"}', values: 0+100x40 }
      - { series: 'harness_rpc_duration_seconds_bucket{rpc="report", le="+Inf"}', values: 0+100x40 }
    alert_rule_test:
      - { eval_time: 20m, alertname: HarnessCallsSlow }
      - eval_time: 40m
        alertname: HarnessCallsSlow
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: One write in a hundred takes over a second. Look at PostgreSQL's disk and locks.

  - name: runs are counted once, however many replicas report them
    interval: 1m
    input_series:
      - { series: 'harness_runs_stranded{instance="a"}', values: 2x15 }
      - { series: 'harness_runs_stranded{instance="b"}', values: 2x15 }
      - { series: 'harness_runs_paused{instance="a"}', values: 1x240 }
      - { series: 'harness_runs_paused{instance="b"}', values: 1x240 }
    alert_rule_test:
      - { eval_time: 14m, alertname: HarnessRunsStranded }
      - eval_time: 15m
        alertname: HarnessRunsStranded
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Open runs whose Node is offline: 2. See `harness node list`." }
      - { eval_time: 239m, alertname: HarnessRunsPaused }
      - eval_time: 4h
        alertname: HarnessRunsPaused
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations: { summary: "Paused runs: 1. There has been at least one for four hours." }

  - name: failed turns count when they are both many and a large share
    interval: 1m
    input_series:
      - { series: 'harness_turns_total{outcome="completed"}', values: 0x29 0+20x29 600x60 }
      - { series: 'harness_turns_total{outcome="failed"}', values: 0 1x29 2+1x89 }
      - { series: 'harness_turns_total{outcome="lost"}', values: 0x120 }
    alert_rule_test:
      # One turn, which failed; then one in twenty; then all.
      - { eval_time: 25m, alertname: HarnessTurnsFailing }
      - { eval_time: 60m, alertname: HarnessTurnsFailing }
      - eval_time: 2h
        alertname: HarnessTurnsFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over a quarter of turns fail or are lost. Look at the providers' logins and the Nodes' logs.
