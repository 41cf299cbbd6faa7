# Prometheus alert rules. Scrape the --listen port of `run`, or of any consumer, in a job named condorbus.
# What is wrong, and how long it must last, is decided by the rules of docs/findings.md.
# Every consumer reports the whole list, so each rule takes one value from all of them.
groups:
  - name: condorbus
    rules:
      # The alert has the finding's severity.
      - alert: CondorbusFinding
        expr: >-
          max by (pool, rule, subject, severity)
          (condorbus_finding{severity=~"warning|critical", silenced="false", rule!="findings_out_of_date"})
        annotations:
          summary: >-
            {{ $labels.rule }}{{ with $labels.pool }} in {{ . }}{{ end }}{{ with $labels.subject }}: {{ . }}{{ end }}.
            `condorbus findings` has the evidence and the remedy.

      # It waits, since the list is out of date for a moment after a start.
      - alert: CondorbusFindingsOutOfDate
        expr: max(condorbus_finding{rule="findings_out_of_date"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No new finding is noticed; start `condorbus run` or `condorbus consume notify`."

      # While a server is down, the gauge above is absent and this one speaks.
      - alert: CondorbusUnhealthy
        expr: condorbus_healthy == 0 or up{job="condorbus"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or cannot reach a server; its /healthz says which."
