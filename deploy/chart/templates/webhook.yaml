{{- /* Takes the label by which a pod asks for the webhook, and whether to match pods that have their sidecars. Those come back if a later webhook adds a container. */}}
{{- define "forebay.askingPods" -}}
objectSelector:
  matchExpressions:
    - {key: {{ first . }}, operator: In, values: ["true"]}
    - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
    {{- if not (last .) }}
    - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    {{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $namespace := include "forebay.namespace" . }}
{{- $labels := dict "schedule" "fuse.serverful.fluid.io/inject" "sidecar" "serverless.fluid.io/inject" }}
apiVersion: v1
kind: Service
metadata:
  name: forebay-webhook
  namespace: {{ quote $namespace }}
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
spec:
  # Every replica answers, whether or not it leads.
  selector:
    {{- include "forebay.labels" "operator" | nindent 4 }}
  ports:
    - name: webhook
      port: 9443
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: forebay-webhook
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
# The operator writes the caBundle, and a secret path. Neither is set here, so no upgrade or sync resets them.
# Only pods with one of the two labels are ever sent here.
webhooks:
  {{- range $name, $label := $labels }}
  - name: {{ $name }}.pods.forebay.io
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    {{- include "forebay.askingPods" (list $label (eq $name "sidecar")) | nindent 4 }}
    clientConfig:
      service:
        namespace: {{ quote $namespace }}
        name: forebay-webhook
        port: 9443
    admissionReviewVersions: [v1]
    # With Fail, the API server would show the secret path to a pod's author. The policy below refuses the pod instead.
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 15
  {{- end }}
{{- if eq .Values.webhook.failurePolicy "Fail" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-webhook
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
  validations:
    - message: >-
        The pod's labels ask for Forebay's webhook, which has not answered. Try again; if this lasts, run `forebay doctor`,
        and check that the API server can reach the operator's port 9443.
      reason: Forbidden
      expression: object.metadata.?annotations[?'forebay.io/admitted'].hasValue()
{{- range $name, $label := $labels }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-webhook-{{ $name }}
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
spec:
  policyName: forebay-webhook
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    {{- include "forebay.askingPods" (list $label false) | nindent 4 }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-webhook
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
# Datasets, runtimes, DaemonSets, PVCs, volumes and nodes are in the operator's role.
rules:
  # Whether a pod's author may read the Secrets of its sidecars.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [forebay-webhook]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forebay-webhook
  namespace: {{ quote $namespace }}
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
rules:
  # The Secret is made by a server-side apply, which carries its name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [forebay-webhook]
    verbs: [get, list, watch, create, patch]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: forebay-webhook
  {{- if eq . "Role" }}
  namespace: {{ quote $namespace }}
  {{- end }}
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: forebay-webhook
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: {{ quote $namespace }}
{{- end }}
{{- end }}
