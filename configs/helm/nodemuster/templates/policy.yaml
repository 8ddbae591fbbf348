{{- range include "nodemuster.shipped" (dict "root" . "file" "policy.yaml") | fromJsonArray }}
{{- range .spec.variables }}
{{- if eq .name "allowedTaints" }}
{{- $_ := set . "expression" (include "nodemuster.allowedTaints" $ | replace "\"" "'") }}
{{- end }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
