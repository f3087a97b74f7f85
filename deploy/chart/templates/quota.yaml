{{- $critical := list }}
{{- range list .Values.csi.priorityClassName .Values.operator.priorityClassName | compact | uniq }}
  {{- if hasPrefix "system-" . }}{{ $critical = append $critical . }}{{ end }}
{{- end }}
{{- with $critical }}
# GKE admits critical pods only in a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: forebay-critical-pods
  namespace: {{ include "forebay.namespace" $ | quote }}
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: {{ toJson . }}
{{- end }}
