{{- if .Values.webhook.enabled }}
{{- $namespace := include "forebay.namespace" . }}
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
# The operator writes the caBundle. Only pods with one of the two labels are ever sent here.
webhooks:
  {{- range $name, $label := dict "schedule" "fuse.serverful.fluid.io/inject" "sidecar" "serverless.fluid.io/inject" }}
  - name: {{ $name }}.pods.forebay.io
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: {{ $label }}, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    clientConfig:
      service:
        namespace: {{ quote $namespace }}
        name: forebay-webhook
        port: 9443
        path: /mutate-fluid-io-v1alpha1-schedulepod
    admissionReviewVersions: [v1]
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 15
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-webhook
  labels:
    {{- include "forebay.labels" "webhook" | nindent 4 }}
# Datasets, runtimes, claims, volumes and nodes are in the operator's role.
rules:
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
