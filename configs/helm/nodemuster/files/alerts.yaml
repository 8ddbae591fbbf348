# `make chart` copies this from configs/prometheus/alerts.yaml. Edit that file.
# For agents scraped in a job named nodemuster. Each alert is per node.
groups:
  - name: nodemuster
    rules:
      - alert: NodemusterAgentDown
        expr: up{job="nodemuster"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent at {{ $labels.instance }} cannot be scraped, so its Node's labels may be out of date.

      - alert: NodemusterNodeDegraded
        expr: nodemuster_state{state="Degraded"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pool of {{ $labels.instance }} no longer fits it, or is gone. The Node's PoolReady condition says why.

      # Summed, so that moving between these states does not start the wait again.
      - alert: NodemusterNodeNotReady
        expr: >-
          sum without (state) (nodemuster_state{state=~"WaitingForNode|Pending|Joined"}) == 1
          unless ignoring (code) nodemuster_reasons{code=~"NoPools|LeftOnRequest"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not Ready in any pool. `nodemuster status` there says why."

      - alert: NodemusterStale
        expr: nodemuster_stale == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The agent at {{ $labels.instance }} is out of sync with the API server.

      - alert: NodemusterNeedsAttention
        expr: >-
          nodemuster_reasons{code=~"AnotherAgent|InternalError|InvalidConfig|NewerFormat|RequestRefused|StateNotSaved|WriteContested|WriteRefused"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent at {{ $labels.instance }} reports {{ $labels.code }}, which does not pass by itself.

      - alert: NodemusterDaemonCannotRun
        expr: nodemuster_daemon_sets{verdict="no"} > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "DaemonSets that target {{ $labels.instance }} but cannot fit or run there: {{ $value }}."
