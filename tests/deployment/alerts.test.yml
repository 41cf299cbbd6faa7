# For `promtool test rules`. Two consumers report the same pipeline, and each alert comes once.
rule_files: [../../compose/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'condorbus_pool_stale{pool="north",instance="a"}', values: 0x9 1x50}
      - {series: 'condorbus_pool_stale{pool="north",instance="b"}', values: 0x9 1x50}
      - {series: 'condorbus_pool_stale{pool="south",instance="a"}', values: 0x60}
      - {series: 'condorbus_poll_failing_sources{pool="north",kind="job"}', values: 1x60}
      - {series: 'condorbus_poll_failing_sources{pool="south",kind="job"}', values: 1x60}
      - {series: 'condorbus_open_gaps{pool="north"}', values: 0x9 1x9 0x40}
      - {series: 'condorbus_queue_messages{queue="condorbus.v1.records"}', values: 0+100x60}
      - {series: 'condorbus_queue_messages{queue="condorbus.v1.live"}', values: 900x9 0x50}
      - {series: 'condorbus_queue_messages{queue="condorbus.v1.dead"}', values: 0x4 600x55}
      - {series: 'condorbus_healthy{instance="a"}', values: 1x19 0x40}
      - {series: 'up{job="condorbus",instance="b"}', values: 1x19 0x40}
      - {series: 'up{job="other",instance="c"}', values: 0x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
    alert_rule_test:
      - {alertname: CondorbusPoolStale, eval_time: 13m, exp_alerts: []}
      - alertname: CondorbusPoolStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {pool: north, severity: critical}
            exp_annotations: {summary: "Nothing has been read from the pool north; `condorbus status` says why."}
      - alertname: CondorbusSourceFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {pool: south, kind: job, severity: warning}
            exp_annotations: {summary: "Polls of job in south keep failing; `condorbus status` says why."}
      - alertname: CondorbusGap
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pool: north, severity: warning}
            exp_annotations: {summary: "The records of north have a gap; `condorbus status` gives the remedy."}
      - {alertname: CondorbusGap, eval_time: 25m, exp_alerts: []}
      - {alertname: CondorbusBacklog, eval_time: 18m, exp_alerts: []}
      - alertname: CondorbusBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {queue: condorbus.v1.records, severity: warning}
            exp_annotations: {summary: "3000 messages wait in condorbus.v1.records; its consumer is down or too slow."}
      - alertname: CondorbusDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {queue: condorbus.v1.dead, severity: warning}
            exp_annotations: {summary: "600 messages are in condorbus.v1.dead; see `condorbus dead-letters list`."}
      - alertname: CondorbusUnhealthy
        eval_time: 26m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a is down or cannot reach a server; its /healthz says which."}
          - exp_labels: {instance: b, job: condorbus, severity: critical}
            exp_annotations: {summary: "b is down or cannot reach a server; its /healthz says which."}

  - interval: 1m
    input_series:
      - {series: 'condorbus_jobs_held{pool="north"}', values: 20x39 500x60}
      - {series: 'condorbus_jobs_held{pool="south"}', values: 5000x39 5400x60}
      - {series: 'condorbus_nodes_by_machine_suspects{pool="north",machine="n7"}', values: 1x100}
      - {series: 'condorbus_long_idle_by_verdict_jobs{pool="north",verdict="unmatchable"}', values: 3x100}
      - {series: 'condorbus_long_idle_by_verdict_jobs{pool="south",verdict="busy"}', values: 9x100}
      - {series: 'condorbus_slots_cpus{pool="north"}', values: 1000x100}
      - {series: 'condorbus_slots_cpus{pool="south"}', values: 1000x100}
      - {series: 'condorbus_slots_idle_cpus{pool="north"}', values: 300x100}
      - {series: 'condorbus_slots_idle_cpus{pool="south"}', values: 300x100}
      - {series: 'condorbus_slots_unusable_cpus{pool="north"}', values: 50x100}
      - {series: 'condorbus_slots_unusable_cpus{pool="south"}', values: 280x100}
      - {series: 'condorbus_jobs_idle_cpus{pool="north"}', values: 900x100}
      - {series: 'condorbus_jobs_idle_cpus{pool="south"}', values: 900x100}
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="CondorbusSuspectNode",pool="north"}', value: 1}
          - {labels: '{alertname="CondorbusJobsMatchNothing",pool="north"}', value: 1}
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 62m
        exp_samples:
          - {labels: '{alertname="CondorbusSuspectNode",pool="north"}', value: 1}
          - {labels: '{alertname="CondorbusJobsMatchNothing",pool="north"}', value: 1}
          - {labels: '{alertname="CondorbusHoldsJump",pool="north"}', value: 1}
          - {labels: '{alertname="CondorbusCoresIdleWhileJobsWait",pool="north"}', value: 1}
