# For `promtool test rules`. Two consumers report the same list, and each alert comes once.
rule_files: [../../compose/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'condorbus_finding{pool="north",rule="schedd_down",subject="ap",severity="critical",silenced="false",instance="a"}', values: _x9 1x9 stale}
      - {series: 'condorbus_finding{pool="north",rule="schedd_down",subject="ap",severity="critical",silenced="false",instance="b"}', values: _x9 1x9 stale}
      - {series: 'condorbus_finding{rule="dead_letters",severity="warning",silenced="false"}', values: _x9 1x9 stale}
      - {series: 'condorbus_finding{pool="south",rule="gap",severity="warning",silenced="true"}', values: 1x60}
      - {series: 'condorbus_finding{pool="south",rule="ours",severity="info",silenced="false"}', values: 1x60}
      - {series: 'condorbus_finding{rule="findings_out_of_date",severity="critical",silenced="false"}', values: 1 stale _x18 1x40}
      - {series: 'condorbus_healthy{instance="a"}', values: 1x19 0x40}
      - {series: 'up{job="condorbus",instance="b"}', values: 1x19 0x40}
      - {series: 'up{job="other",instance="c"}', values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[9m])', eval_time: 8m, exp_samples: []}
    alert_rule_test:
      - alertname: CondorbusFinding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: north, rule: schedd_down, subject: ap, severity: critical}
            exp_annotations: {summary: "schedd_down in north: ap. `condorbus findings` has the evidence and the remedy."}
          - exp_labels: {rule: dead_letters, severity: warning}
            exp_annotations: {summary: "dead_letters. `condorbus findings` has the evidence and the remedy."}
      - {alertname: CondorbusFinding, eval_time: 25m, exp_alerts: []}
      - alertname: CondorbusFindingsOutOfDate
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No new finding is noticed; start `condorbus run` or `condorbus consume notify`."}
      - alertname: CondorbusUnhealthy
        eval_time: 26m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a is down or cannot reach a server; its /healthz says which."}
          - exp_labels: {instance: b, job: condorbus, severity: critical}
            exp_annotations: {summary: "b is down or cannot reach a server; its /healthz says which."}
