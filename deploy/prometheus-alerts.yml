# Alert rules for tickonce's metrics. List this file under `rule_files` in prometheus.yml.
#
# Every process reports the same cluster-wide gauges, so those are combined with max().
# Counters belong to one process each, so those are combined with sum(). The last two rules need them,
# so scrape every worker as well as the dashboard: see docs/deployment.md.
groups:
  - name: tickonce
    rules:
      - alert: TickonceJobHasProblem
        expr: max by (scheduler, job_name, kind) (tickonce_problems{kind!="dormant"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} is {{ $labels.kind }}"
          description: "{{ $value }} schedule(s) are affected. `tickonce check` gives the cause."

      - alert: TickonceJobDormant
        expr: max by (scheduler, job_name) (tickonce_problems{kind="dormant"}) > 0
        for: 15m # a restart makes jobs dormant briefly
        labels:
          severity: warning
        annotations:
          summary: "No worker declares {{ $labels.job_name }}"
          description: "Deploy its code, or delete it with `tickonce remove`."

      - alert: TickonceNoWorkers
        expr: max by (scheduler) (tickonce_workers) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.scheduler }} has no live worker"

      - alert: TickonceStoreDown
        expr: max by (scheduler) (tickonce_store_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No process can read the store of {{ $labels.scheduler }}"

      - alert: TickonceMetricsMissing
        expr: absent(tickonce_store_up)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No process reports tickonce's metrics, so its other alerts cannot fire"

      - alert: TickonceJobLeftPaused
        expr: max by (scheduler, job_name) (tickonce_job_paused) == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} has been paused for a day"

      - alert: TickonceRunsStartLate
        expr: >
          histogram_quantile(0.95,
            sum by (scheduler, job_name, le) (rate(tickonce_run_lateness_seconds_bucket[15m]))) > 15
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Runs of {{ $labels.job_name }} start {{ $value | humanizeDuration }} late"
          description: "Add workers, raise `concurrency` or `threads`, or give the job a `spread`."

      - alert: TickonceWorkerErrors
        expr: sum by (scheduler) (increase(tickonce_scheduler_errors_total[10m])) > 5
        labels:
          severity: warning
        annotations:
          summary: "Workers of {{ $labels.scheduler }} keep meeting faults outside runs: see their logs"
