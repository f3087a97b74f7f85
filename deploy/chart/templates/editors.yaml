{{- if (.Values.editors).enabled }}
{{- if not .Values.hostAccess.restricted }}
  {{- fail "editors.enabled needs hostAccess.restricted: true, or every namespace editor would be root on the nodes" }}
{{- end }}
{{- /* The admission policies keep these from the nodes. The other kinds of runtime always need host access. */}}
{{- $resources := list "databackups" "dataloads" "datamigrates" "dataprocesses" "datasets" }}
{{- if has "thin" .Values.engines }}{{ $resources = append $resources "thinruntimes" }}{{ end }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
# Kubernetes adds `view` to `edit`, and `edit` to `admin`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-{{ $role }}
  labels:
    {{- include "forebay.labels" "access" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [data.fluid.io]
    resources: [{{ join ", " $resources }}]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
