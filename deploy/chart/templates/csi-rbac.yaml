apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-csi
  namespace: {{ include "forebay.namespace" . | quote }}
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-csi
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
rules:
  # The labels that start FUSE pods. The admission policy below narrows `patch` to those.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # The clean policy, a pod's PVC, and what another namespace is granted.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch]
  # The state of FUSE pods, whether a waiting pod still exists, and a pod's mount propagation.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # Why a node has no FUSE pod, and whether a cache is orphaned.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list]
  {{- if include "forebay.runtimes" . }}
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  {{- end }}
  # The UID, for events about a Dataset, and whether its cache may hold written data.
  - apiGroups: [data.fluid.io]
    resources: [datasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-csi
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-csi
subjects:
  - kind: ServiceAccount
    name: forebay-csi
    namespace: {{ include "forebay.namespace" . | quote }}
---
# RBAC cannot say "its own Node", and every node holds a token of this account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-csi
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
        scope: "*"
  matchConditions:
    - name: by-the-plugin
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "forebay.namespace" . }}:forebay-csi'
  variables:
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
    - name: after
      expression: object.metadata.?labels.orValue({})
  validations:
    - message: The CSI plugin may change only the Node that it runs on.
      expression: >-
        object.metadata.name in request.userInfo.?extra['authentication.kubernetes.io/node-name'].orValue([])
    - message: The CSI plugin may change only the labels fluid.io/f-* and forebay.io/f-*.
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.before, variables.after].all(labels, labels.all(key,
          key.startsWith('fluid.io/f-') || key.startsWith('forebay.io/f-') ||
          variables.before[?key] == variables.after[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-csi
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
spec:
  policyName: forebay-csi
  validationActions: [Deny]
