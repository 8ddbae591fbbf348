# These need one target: `nodemuster aggregate`, scraped in a job named nodemuster-fleet.
# With several replicas each reports the whole fleet, so every rule takes the maximum.
groups:
  - name: nodemuster-fleet
    rules:
      - alert: NodemusterFleetUnknown
        expr: absent(nodemuster_fleet_in_sync == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No aggregator is both scraped and in sync with the API server, so the other fleet alerts cannot fire.

      - alert: NodemusterPoolDegraded
        expr: max by (pool) (sum by (pool, instance) (nodemuster_fleet_nodes{state="Degraded"})) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that pool {{ $labels.pool }} no longer fits: {{ $value }}. `nodemuster check --cluster` says why."

      # Longer than a rolling update or a reboot takes.
      - alert: NodemusterPoolWaiting
        expr: max by (pool) (sum by (pool, instance) (nodemuster_fleet_nodes{state="Joined"})) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Members of {{ $labels.pool }} whose required daemons are not Ready: {{ $value }}. `nodemuster why` says why."

      - alert: NodemusterNodesRefused
        expr: max(nodemuster_fleet_refused_nodes) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that no pool admits: {{ $value }}. `kubectl get nodereports` lists them."

      - alert: NodemusterAgentsNeedAttention
        expr: >-
          max by (code) (sum by (code, instance) (nodemuster_fleet_reasons{code=~"InternalError|InvalidConfig|NewerFormat|RequestRefused|StateNotSaved|WriteContested|WriteRefused"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Agents that report {{ $labels.code }}, which does not pass by itself: {{ $value }}."

      - alert: NodemusterPoolHeld
        expr: max by (pool) (nodemuster_fleet_held_nodes) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Members that hold back a change of pool {{ $labels.pool }}: {{ $value }}. `kubectl get nodereports` lists them."

      - alert: NodemusterDaemonsCannotRun
        expr: max by (pool) (nodemuster_fleet_daemons{outcome="no"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Daemon pods that cannot run on the nodes of pool {{ $labels.pool }}: {{ $value }}. `nodemuster why` says why."
