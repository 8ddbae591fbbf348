{{- $values := .Values.prometheus }}
{{- $metadata := dict "root" . "extra" $values.labels }}
{{- if $values.serviceMonitor.enabled }}
{{- if not .Values.aggregator.enabled }}
{{- fail "prometheus.serviceMonitor scrapes the aggregator; set aggregator.enabled too" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodemuster.metadata" (set $metadata "name" "nodemuster-fleet") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodemuster.selector" "aggregator" | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- with $values.interval }}
      interval: {{ quote . }}
      {{- end }}
      authorization:
        type: Bearer
        credentials:
          name: {{ .Values.aggregator.token.secretName | quote }}
          key: {{ .Values.aggregator.token.secretKey | quote }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: nodemuster-fleet}
{{- end }}
{{- if $values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "nodemuster.metadata" (set $metadata "name" "nodemuster") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodemuster.selector" "agent" | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with $values.interval }}
      interval: {{ quote . }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: nodemuster}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- if $values.rules.enabled }}
{{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- /* With no aggregator, the alert that it is missing would never end. */}}
{{- if .Values.aggregator.enabled }}
{{- $groups = concat $groups (.Files.Get "files/fleet-alerts.yaml" | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodemuster.metadata" (set $metadata "name" "nodemuster") | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
