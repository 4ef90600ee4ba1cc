# For `promtool test rules`.
rule_files: [../../ops/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: every replica goes away
    interval: 1m
    input_series:
      - {series: 'tephra_info{role="leader"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: TephraAbsent, exp_alerts: []}
      - eval_time: 16m
        alertname: TephraAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of Tephra can be scraped."}

  - name: a failover is quiet, and a standby that never takes over is not
    interval: 1m
    input_series:
      - {series: 'tephra_info{job="t", instance="b", role="standby"}', values: 1x30}
      - {series: 'tephra_leader{job="t", instance="a"}', values: 1x4 stale}
      - {series: 'tephra_leader{job="t", instance="b"}', values: 0x5 1x9 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: TephraNoLeader, exp_alerts: []}
      - {eval_time: 8m, alertname: TephraNoLeader, exp_alerts: []}
      - eval_time: 20m
        alertname: TephraNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: t}
            exp_annotations: {summary: "No replica leads, so nothing is scheduled."}

  - name: a shadow alone needs no leader
    interval: 1m
    input_series:
      - {series: 'tephra_info{job="t", role="shadow"}', values: 1x30}
      - {series: 'tephra_leader{job="t"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: TephraNoLeader, exp_alerts: []}

  - name: a shadow does not hide the loss of the leader
    interval: 1m
    input_series:
      - {series: 'tephra_info{job="t", role="shadow"}', values: 1x30}
      - {series: 'tephra_info{job="t", role="leader"}', values: 1x4 stale}
      - {series: 'tephra_leader{job="t"}', values: 1x4 stale}
    alert_rule_test:
      - eval_time: 20m
        alertname: TephraNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: t}
            exp_annotations: {summary: "No replica leads, so nothing is scheduled."}

  - name: an outage of the log is critical until the fallback takes over
    interval: 1m
    input_series:
      - {series: 'tephra_log_up{instance="a"}', values: 1x4 0x20}
      - {series: 'tephra_log_on_fallback{instance="a"}', values: 0x9 1x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: TephraLogDown, exp_alerts: []}
      - eval_time: 8m
        alertname: TephraLogDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot use its log."}
      - {eval_time: 8m, alertname: TephraOnFallbackLog, exp_alerts: []}
      - {eval_time: 15m, alertname: TephraLogDown, exp_alerts: []}
      - eval_time: 15m
        alertname: TephraOnFallbackLog
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a records in its fallback log."}

  - name: a new epoch is told, and a restart is not
    interval: 1m
    input_series:
      - {series: 'tephra_log_epoch{instance="a"}', values: 3x4 0 3x9 4x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: TephraHistoryLost, exp_alerts: []}
      - eval_time: 20m
        alertname: TephraHistoryLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is in a new epoch: the log has a gap."}
      - {eval_time: 60m, alertname: TephraHistoryLost, exp_alerts: []}

  - name: counters alert while they rise
    interval: 1m
    input_series:
      - {series: 'tephra_session_failures_total{instance="a"}', values: 0x9 1x50}
      - {series: 'tephra_statuses_dropped_total{instance="a"}', values: 0x9 7x50}
      - {series: 'tephra_volume_reverts_total{job="t", cause="timeout"}', values: 0x9 1+1x50}
    alert_rule_test:
      - eval_time: 11m
        alertname: TephraSessionsFail
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "Sessions of a end in an error."}
      - {eval_time: 30m, alertname: TephraSessionsFail, exp_alerts: []}
      - eval_time: 11m
        alertname: TephraWritesDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a gave up writing statuses or Events."}
      - {eval_time: 30m, alertname: TephraWritesDropped, exp_alerts: []}
      - {eval_time: 11m, alertname: TephraVolumesRevert, exp_alerts: []}
      - eval_time: 30m
        alertname: TephraVolumesRevert
        exp_alerts:
          - exp_labels: {severity: warning, job: t}
            exp_annotations: {summary: "Pods keep losing their nodes while they wait for volumes."}

  - name: states alert once they last
    interval: 1m
    input_series:
      - {series: 'tephra_watch_up{instance="a", kind="pod"}', values: 1x4 0x60}
      - {series: 'tephra_log_lag_seconds{instance="a"}', values: 0x4 30x60}
      - {series: 'tephra_config_valid{instance="a"}', values: 1x4 0x60}
      - {series: 'tephra_paused', values: 0x4 1x60}
      - {series: 'tephra_objects_set_aside', values: 0x4 2x60}
      - {series: 'tephra_queue_oldest_wait_seconds{queue_name="ml"}', values: 21300+60x60}
    alert_rule_test:
      - {eval_time: 6m, alertname: TephraWatchDown, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraWatchDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, kind: pod}
            exp_annotations: {summary: "a cannot follow the kind pod."}
      - {eval_time: 6m, alertname: TephraLogLags, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraLogLags
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is behind with its log."}
      - {eval_time: 6m, alertname: TephraConfigurationRefused, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraConfigurationRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its configuration, and would not start again."}
      - {eval_time: 6m, alertname: TephraPaused, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The configuration has paused scheduling for half an hour."}
      - {eval_time: 6m, alertname: TephraObjectsSetAside, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraObjectsSetAside
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Some of the cluster's objects cannot be read."}
      - {eval_time: 6m, alertname: TephraJobWaitsLong, exp_alerts: []}
      - eval_time: 40m
        alertname: TephraJobWaitsLong
        exp_alerts:
          - exp_labels: {severity: info, queue_name: ml}
            exp_annotations: {summary: "A job in the queue ml has waited over six hours."}

  - name: one slow session is quiet, and slow sessions, failing retention and a step of the clock are not
    interval: 1m
    input_series:
      - {series: 'tephra_slow_sessions_total{instance="a"}', values: 0 1x10 5+5x30}
      - {series: 'tephra_log_retention_up{instance="a"}', values: 1x5 0x35}
      - {series: 'tephra_clock_steps_total{instance="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: TephraSessionsSlow, exp_alerts: []}
      - eval_time: 30m
        alertname: TephraSessionsSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Sessions of a keep taking over a second."}
      - {eval_time: 10m, alertname: TephraRetentionFails, exp_alerts: []}
      - eval_time: 30m
        alertname: TephraRetentionFails
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot drop old history, so its store will fill."}
      - {eval_time: 10m, alertname: TephraClockStepped, exp_alerts: []}
      - eval_time: 30m
        alertname: TephraClockStepped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The clock of a has stepped, or is wrong."}
