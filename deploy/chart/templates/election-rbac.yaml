apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forebay-election
  namespace: {{ include "forebay.namespace" . | quote }}
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [forebay]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forebay-election
  namespace: {{ include "forebay.namespace" . | quote }}
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: forebay-election
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: {{ include "forebay.namespace" . | quote }}
