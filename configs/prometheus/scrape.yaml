# Prometheus finds its targets through `nodemuster aggregate`.
scrape_configs:
  - job_name: edge-arm-hosts
    http_sd_configs:
      # all=true keeps a node that is not Ready, so that it shows as down and does not just vanish.
      - url: http://nodemuster-aggregator.nodemuster-system.svc:10296/v1/targets?pool=edge-arm&port=9100&all=true
        refresh_interval: 30s
        authorization:
          # Prometheus 2.34 sends no scheme here unless it is spelled out.
          type: Bearer
          credentials_file: /etc/prometheus/nodemuster/token
    relabel_configs:
      - source_labels: [__meta_nodemuster_node]
        target_label: node
      - source_labels: [__meta_nodemuster_pool]
        target_label: pool

  # The whole fleet from one target, for fleet-alerts.yaml and the dashboard.
  - job_name: nodemuster-fleet
    static_configs:
      - targets: ["nodemuster-aggregator.nodemuster-system.svc:10296"]
    authorization:
      type: Bearer
      credentials_file: /etc/prometheus/nodemuster/token
