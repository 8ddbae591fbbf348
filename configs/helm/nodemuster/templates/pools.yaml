{{- include "nodemuster.refuseForbiddenTaints" . }}
{{- /* `helm template`, and so Argo CD, sees no cluster. It always gets plain objects, and no hook. */}}
{{- $seesCluster := lookup "v1" "Namespace" "" "kube-system" }}
{{- $listedBefore := dig "data" dict (lookup "v1" "ConfigMap" .Release.Namespace "nodemuster-declared") }}
{{- $listed := dict }}

{{- range $weight, $object := include "nodemuster.declared" . | fromJsonArray }}
  {{- $asHook := include "nodemuster.asHook" (dict "root" $ "object" $object "weight" $weight) }}
  {{- if and $seesCluster (not ($.Capabilities.APIVersions.Has (printf "%s/%s" .apiVersion .kind))) }}
    {{- /* Helm refuses a release with a kind that the cluster lacks. It reads a hook only after the CRDs are in. */}}
---
{{ $asHook }}
  {{- else }}
---
{{ toYaml $object }}
    {{- $key := printf "%s.%s" .kind .metadata.name }}
    {{- $_ := set $listed $key "" }}
    {{- if and (not (hasKey $listedBefore $key)) (include "nodemuster.adoptionMissesAChange" (dict "root" $ "object" $object)) }}
---
{{ $asHook }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if $listed }}
---
# Tells the next upgrade which objects Helm already follows.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodemuster.metadata" (dict "root" . "name" "nodemuster-declared") | nindent 2 }}
data: {{ toJson $listed }}
{{- end }}
