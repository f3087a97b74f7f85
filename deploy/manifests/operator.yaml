apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-operator
  namespace: forebay-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-operator
rules:
  - apiGroups: [data.fluid.io]
    resources: [datasets]
    verbs: [list, watch, patch]
  # A Dataset's runtime is deleted before the Dataset goes.
  - apiGroups: [data.fluid.io]
    resources: [alluxioruntimes, jindoruntimes, thinruntimes]
    verbs: [list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [thinruntimeprofiles]
    verbs: [list, watch]
  - apiGroups: [data.fluid.io]
    resources: [datasets/status, alluxioruntimes/status, jindoruntimes/status, thinruntimes/status, thinruntimeprofiles/status]
    verbs: [update]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  # Pods are made only to clear the nodes' caches when a runtime is deleted.
  - apiGroups: [""]
    resources: [configmaps, services, persistentvolumes, persistentvolumeclaims, pods]
    verbs: [get, list, watch, create, patch, delete]
  # Calls to the engines' masters. A WebSocket upgrade needs get, and from Kubernetes 1.35 create too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  # To say which Secret or key is missing, and to hide values in engines' errors. No value is kept.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-operator
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: forebay-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forebay-operator
  namespace: forebay-system
spec:
  # There is no leader election, so two must never run at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forebay-operator
    spec:
      serviceAccountName: forebay-operator
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: operator
          image: localhost/forebay:dev
          args: [run]
          env:
            - name: FOREBAY_IMAGE
              value: localhost/forebay:dev
          ports:
            - name: metrics
              containerPort: 8080
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
