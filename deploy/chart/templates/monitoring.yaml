{{- $namespace := include "forebay.namespace" . }}
{{- $chosen := .Values.monitoring }}
apiVersion: v1
kind: Service
metadata:
  name: forebay-metrics
  namespace: {{ quote $namespace }}
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
spec:
  clusterIP: None
  # The metrics of an operator that is failing matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "forebay.labels" "operator" | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- /* `monitoring` links to deploy/monitoring. */}}
{{- $labels := merge (include "forebay.labels" "operator" | fromYaml) $chosen.labels }}
{{- range $file, $isWanted := dict "pod-monitor.yaml" $chosen.podMonitor "fuse-monitor.yaml" $chosen.podMonitor "alerts.yaml" $chosen.alerts }}
  {{- if $isWanted }}
    {{- $object := $.Files.Get (print "monitoring/" $file) | fromYaml }}
    {{- $_ := set $object "metadata" (dict "name" $object.metadata.name "namespace" $namespace "labels" $labels) }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
{{- if $chosen.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: forebay-dashboard
  namespace: {{ quote $namespace }}
  labels:
    {{- /* What the sidecar of Grafana's chart looks for. */}}
    {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  forebay.json: {{ .Files.Get "monitoring/grafana/forebay.json" | toJson }}
{{- end }}
