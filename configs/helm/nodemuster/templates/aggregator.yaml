{{- $values := .Values.aggregator }}
{{- if $values.enabled }}
{{- $aggregator := dict "root" . "name" "nodemuster-aggregator" "component" "aggregator" }}
{{- range include "nodemuster.shipped" (dict "root" . "file" "aggregator-rbac.yaml") | fromJsonArray }}
{{- if and .rules (not $values.writeStatus) }}
{{- $reads := list }}
{{- range .rules }}{{ if not (has "patch" .verbs) }}{{ $reads = append $reads . }}{{ end }}{{ end }}
{{- $_ := set . "rules" $reads }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- with $values.token.value }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "nodemuster.metadata" (merge (dict "name" $values.token.secretName) $aggregator) | nindent 2 }}
data:
  {{ $values.token.secretKey | quote }}: {{ b64enc . | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodemuster.metadata" $aggregator | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  selector:
    matchLabels:
      {{- include "nodemuster.selector" "aggregator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodemuster.labels" (merge (dict "extra" $values.podLabels) $aggregator) | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: nodemuster-aggregator
      enableServiceLinks: false
      {{- include "nodemuster.placement" (dict "root" . "values" $values) | trim | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10296
        runAsGroup: 10296
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: aggregator
          {{- include "nodemuster.image" . | nindent 10 }}
          args:
            - aggregate
            - --listen=:10296
            - --token-file=/etc/nodemuster/{{ $values.token.secretKey }}
            {{- if $values.writeStatus }}
            - --write-status
            {{- end }}
          {{- with $values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports: [{name: http, containerPort: 10296}]
          resources: {{ toJson ($values.resources | default dict) }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {port: http, path: /livez}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {port: http, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: http, path: /livez}
            periodSeconds: 30
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: token, mountPath: /etc/nodemuster, readOnly: true}
      volumes:
        - {name: token, secret: {secretName: {{ $values.token.secretName | quote }}}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nodemuster.metadata" $aggregator | nindent 2 }}
spec:
  selector:
    {{- include "nodemuster.selector" "aggregator" | nindent 4 }}
  ports: [{name: http, port: 10296, targetPort: http}]
{{- end }}
