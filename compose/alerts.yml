# Prometheus alert rules. Scrape the --listen port of `run`, or of any consumer, in a job named condorbus.
# Every consumer reports the whole pipeline, so each rule takes one value from all of them.
groups:
  - name: condorbus
    rules:
      - alert: CondorbusPoolStale
        expr: max by (pool) (condorbus_pool_stale) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nothing has been read from the pool {{ $labels.pool }}; `condorbus status` says why."

      - alert: CondorbusSourceFailing
        expr: >-
          max by (pool, kind) (condorbus_poll_failing_sources) > 0
          unless on (pool) max by (pool) (condorbus_pool_stale) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Polls of {{ $labels.kind }} in {{ $labels.pool }} keep failing; `condorbus status` says why."

      - alert: CondorbusGap
        expr: max by (pool) (condorbus_open_gaps) > 0
        labels: {severity: warning}
        annotations:
          summary: "The records of {{ $labels.pool }} have a gap; `condorbus status` gives the remedy."

      - alert: CondorbusBacklog
        expr: max by (queue) (condorbus_queue_messages{queue!~".*[.]dead"}) > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait in {{ $labels.queue }}; its consumer is down or too slow."

      - alert: CondorbusDeadLetters
        expr: max by (queue) (condorbus_queue_messages{queue=~".*[.]dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages are in {{ $labels.queue }}; see `condorbus dead-letters list`."

      # While a server is down, the gauges above are absent and this one speaks.
      - alert: CondorbusUnhealthy
        expr: condorbus_healthy == 0 or up{job="condorbus"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or cannot reach a server; its /healthz says which."

  # About the pools. The two on nodes and matching need `condorbus metrics --stored --listen PORT` to be scraped too.
  - name: condorbus-pools
    rules:
      - alert: CondorbusHoldsJump
        expr: >-
          max by (pool) (condorbus_jobs_held) - max by (pool) (condorbus_jobs_held offset 30m) > 100
          and max by (pool) (condorbus_jobs_held) > 1.5 * max by (pool) (condorbus_jobs_held offset 30m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more jobs are held in {{ $labels.pool }}; see `condorbus why --where Status=Held`."

      - alert: CondorbusSuspectNode
        expr: max by (pool, machine) (condorbus_nodes_by_machine_suspects) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.machine }} spoils jobs of {{ $labels.pool }}; see `condorbus nodes`."

      - alert: CondorbusJobsMatchNothing
        expr: sum by (pool) (max by (pool, verdict) (condorbus_long_idle_by_verdict_jobs{verdict=~"unmatchable|refused"})) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs in {{ $labels.pool }} have waited six hours and match no slot; see `condorbus why --where Status=Idle`."

      - alert: CondorbusCoresIdleWhileJobsWait
        expr: >-
          max by (pool) (condorbus_slots_idle_cpus - condorbus_slots_unusable_cpus) > 0.1 * max by (pool) (condorbus_slots_cpus)
          and max by (pool) (condorbus_jobs_idle_cpus) > 0.1 * max by (pool) (condorbus_slots_cpus)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cores of {{ $labels.pool }} are usable while jobs wait; see `condorbus why --where Status=Idle`."
