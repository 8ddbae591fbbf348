{{- include "nodemuster.documents" (dict "root" . "file" "rbac.yaml") }}
{{- if .Values.kubeletRead.enabled }}
{{- include "nodemuster.documents" (dict "root" . "file" "kubelet-read.yaml") }}
{{- end }}
