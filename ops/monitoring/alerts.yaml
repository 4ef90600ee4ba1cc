# Prometheus rules for Tephra. docs/operations.md says what to do about each.
# They take `job` to be one installation. Where one Prometheus holds several clusters, add your cluster label
# to each `by` and `on`.
groups:
  - name: tephra
    rules:
      - alert: TephraAbsent
        expr: absent(tephra_info)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No replica of Tephra can be scraped.}

      # A shadow has no leader to miss, and must not hide the loss of one.
      - alert: TephraNoLeader
        expr: |
          count by (job) (last_over_time(tephra_info{role!="shadow"}[6h]))
          unless on (job) tephra_leader == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica leads, so nothing is scheduled."}

      - alert: TephraLogDown
        expr: tephra_log_up == 0 unless tephra_log_on_fallback == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use its log."}

      - alert: TephraSessionsFail
        expr: increase(tephra_session_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Sessions of {{ $labels.instance }} end in an error."}

      - alert: TephraWatchDown
        expr: tephra_watch_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot follow the kind {{ $labels.kind }}."}

      - alert: TephraOnFallbackLog
        expr: tephra_log_on_fallback == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} records in its fallback log."}

      - alert: TephraLogLags
        expr: tephra_log_lag_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is behind with its log."}

      - alert: TephraSessionsSlow
        expr: increase(tephra_slow_sessions_total[10m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Sessions of {{ $labels.instance }} keep taking over a second."}

      - alert: TephraRetentionFails
        expr: tephra_log_retention_up == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot drop old history, so its store will fill."}

      - alert: TephraClockStepped
        expr: |
          increase(tephra_clock_steps_total[30m]) > 0
          or abs(tephra_clock_skew_seconds) > 60
          or abs(tephra_clock_offset_seconds) > 60
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.instance }} has stepped, or is wrong."}

      - alert: TephraHistoryLost
        expr: tephra_log_epoch > min_over_time((tephra_log_epoch > 0)[30m:1m])
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is in a new epoch: the log has a gap."}

      - alert: TephraConfigurationRefused
        expr: tephra_config_valid == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its configuration, and would not start again."}

      - alert: TephraPaused
        expr: tephra_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The configuration has paused scheduling for half an hour.}

      - alert: TephraWritesDropped
        expr: increase(tephra_statuses_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} gave up writing statuses or Events."}

      - alert: TephraObjectsSetAside
        expr: tephra_objects_set_aside > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Some of the cluster's objects cannot be read.}

      - alert: TephraVolumesRevert
        expr: sum by (job) (increase(tephra_volume_reverts_total[30m])) > 10
        labels: {severity: warning}
        annotations: {summary: Pods keep losing their nodes while they wait for volumes.}

      - alert: TephraJobWaitsLong
        expr: max by (job, queue_name) (tephra_queue_oldest_wait_seconds) > 6 * 3600
        for: 5m
        labels: {severity: info}
        annotations: {summary: "A job in the queue {{ $labels.queue_name }} has waited over six hours."}
