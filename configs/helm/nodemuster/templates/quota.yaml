{{- if .Values.criticalQuota.enabled }}
{{- include "nodemuster.documents" (dict "root" . "file" "quota.yaml") }}
{{- end }}
