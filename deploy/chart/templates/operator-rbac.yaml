apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-operator
  namespace: {{ include "forebay.namespace" . | quote }}
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-operator
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
rules:
  - apiGroups: [data.fluid.io]
    resources: [datasets]
    verbs: [get, list, watch, patch]
  - apiGroups: [data.fluid.io]
    resources: [datasets/status]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Why a FUSE pod lacks a volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The admission policy in inline-volumes.yaml asks for this.
  - apiGroups: [forebay.io]
    resources: [inlinevolumes]
    verbs: [use]
  # The operator's health on OpenShift, whose CRD may come later. A create cannot be limited by name.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusteroperators.config.openshift.io]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    resourceNames: [forebay]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status]
    resourceNames: [forebay]
    verbs: [update]
  {{- with include "forebay.runtimes" . }}
  # A Dataset's runtime is deleted before the Dataset goes.
  - apiGroups: [data.fluid.io]
    resources: [{{ . }}]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [{{ replace "," "/status," . }}/status]
    verbs: [update]
  # A data operation is deleted when its TTL runs out. Its progress is in its pods' logs.
  - apiGroups: [data.fluid.io]
    resources: [databackups, dataloads, datamigrates, dataprocesses]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [databackups/status, dataloads/status, datamigrates/status, dataprocesses/status]
    verbs: [update]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  # For a rollout of FUSE pods: the template to go back to, and why a DaemonSet cannot create a pod.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # Pods are made only to check a Dataset's sources, and to clear the nodes' caches.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumes, persistentvolumeclaims, pods]
    verbs: [get, list, watch, create, patch, delete]
  # To say which Secret or key is missing, and to hide values in engines' errors. No value is kept.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # To say that a runtime's service account is missing.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch]
  # Calls to the engines' masters and FUSE pods.
  # A WebSocket upgrade needs get, and from Kubernetes 1.35 create too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  {{- end }}
  {{- if has "thin" .Values.engines }}
  # A dataset:// reference is given a runtime.
  - apiGroups: [data.fluid.io]
    resources: [thinruntimes]
    verbs: [create]
  - apiGroups: [data.fluid.io]
    resources: [thinruntimeprofiles]
    verbs: [get, list, watch]
  - apiGroups: [data.fluid.io]
    resources: [thinruntimeprofiles/status]
    verbs: [update]
  # To bring a running FUSE pod a Secret that it was not made with. The admission policy below narrows these.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
  {{- end }}
  {{- if has "cacheruntime" .Values.engines }}
  - apiGroups: [data.fluid.io]
    resources: [cacheruntimeclasses]
    verbs: [get, list, watch]
  {{- end }}
  {{- if or (has "alluxio" .Values.engines) (has "cacheruntime" .Values.engines) (has "jindocache" .Values.engines) (has "vineyard" .Values.engines) }}
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if has "alluxio" .Values.engines }}
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  {{- end }}
  # On OpenShift, for its own pod.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
  {{- if include "forebay.runtimes" . }}
  # On OpenShift, to make privileged pods, to exec in them, and to grant their accounts the same.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [forebay-engine]
    verbs: [create, patch]
  # An admission policy in platforms.yaml narrows these.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create, patch]
  {{- end }}
  # GKE admits critical pods only in a namespace that has a quota for them.
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [forebay-node-critical]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-operator
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-operator
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: {{ include "forebay.namespace" . | quote }}
{{- if has "thin" .Values.engines }}
---
# RBAC cannot say "only its own Secrets". A Secret's type cannot change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-operator
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "forebay.namespace" . }}:forebay-operator'
  variables:
    - name: secret
      expression: "request.operation == 'CREATE' ? object : oldObject"
  validations:
    - message: The operator may write only Secrets of the type forebay.io/credentials, and its webhook's certificate.
      expression: >-
        variables.secret.type == 'forebay.io/credentials' ||
        (request.namespace == '{{ include "forebay.namespace" . }}' && variables.secret.metadata.name == 'forebay-webhook')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-operator
  labels:
    {{- include "forebay.labels" "operator" | nindent 4 }}
spec:
  policyName: forebay-operator
  validationActions: [Deny]
{{- end }}
