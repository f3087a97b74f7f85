# Written by `cargo xtask codegen` from deploy/chart. Apply deploy/crds first.
---
# Source: forebay/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: forebay-system
  labels:
    app.kubernetes.io/name: forebay
    # The CSI plugin mounts on the nodes.
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    helm.sh/resource-policy: keep

---
# Source: forebay/templates/quota.yaml
# GKE admits critical pods only in a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: forebay-critical-pods
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-node-critical"]

---
# Source: forebay/templates/csi-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-csi
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
---
# Source: forebay/templates/operator-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-operator
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
---
# Source: forebay/templates/csi-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
rules:
  # The labels that start FUSE pods. The admission policy below narrows `patch` to those.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # The clean policy, and a pod's claim.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  # The state of FUSE pods, whether a waiting pod still exists, and a pod's mount propagation.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # Why a node has no FUSE pod.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  # The UID, for events about a Dataset.
  - apiGroups: [data.fluid.io]
    resources: [datasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: forebay/templates/nodeconfig-rbac.yaml
# What the operator needs to serve NodeConfigs, on top of its own role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-nodeconfig
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
rules:
  - apiGroups: [scylla.scylladb.com]
    resources: [nodeconfigs]
    verbs: [get, list, watch]
  - apiGroups: [scylla.scylladb.com]
    resources: [nodeconfigs/status]
    verbs: [get, update]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # The agents' namespace and account are made when they are missing.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [forebay-node-setup]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [forebay-node-agent]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [forebay-node-agent]
    verbs: [get, create, patch]
  # To see one of them deleted. The operator asks only for metadata.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch]
  # The agents' only right. The operator must hold it in order to grant it.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
# Source: forebay/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-operator
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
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
  # A Dataset's runtime is deleted before the Dataset goes.
  - apiGroups: [data.fluid.io]
    resources: [alluxioruntimes, jindoruntimes, juicefsruntimes, thinruntimes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [alluxioruntimes/status, jindoruntimes/status, juicefsruntimes/status, thinruntimes/status]
    verbs: [update]
  # A DataLoad is deleted when its TTL runs out. Its progress is in its pods' logs.
  - apiGroups: [data.fluid.io]
    resources: [dataloads]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [dataloads/status]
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
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
# Source: forebay/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-webhook
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
# Datasets, runtimes, claims, volumes and nodes are in the operator's role.
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [forebay-webhook]
    verbs: [get, list, watch, patch]
---
# Source: forebay/templates/csi-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-csi
subjects:
  - kind: ServiceAccount
    name: forebay-csi
    namespace: "forebay-system"
---
# Source: forebay/templates/nodeconfig-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-nodeconfig
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-nodeconfig
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: "forebay-system"
---
# Source: forebay/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-operator
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-operator
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: "forebay-system"
---
# Source: forebay/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-webhook
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-webhook
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: "forebay-system"
---
# Source: forebay/templates/election-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forebay-election
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [forebay]
    verbs: [get, list, watch, update]
---
# Source: forebay/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forebay-webhook
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
rules:
  # The Secret is made by a server-side apply, which carries its name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [forebay-webhook]
    verbs: [get, list, watch, create, patch]
---
# Source: forebay/templates/election-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forebay-election
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: forebay-election
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: "forebay-system"

---
# Source: forebay/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forebay-webhook
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: forebay-webhook
subjects:
  - kind: ServiceAccount
    name: forebay-operator
    namespace: "forebay-system"

---
# Source: forebay/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: forebay-metrics
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  clusterIP: None
  # The metrics of an operator that is failing matter most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics

---
# Source: forebay/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: forebay-webhook
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
spec:
  # Every replica answers, whether or not it leads.
  selector:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
  ports:
    - name: webhook
      port: 9443
      targetPort: webhook
---
# Source: forebay/templates/csi.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: forebay-csi
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay
      app.kubernetes.io/component: csi
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forebay
        app.kubernetes.io/component: csi
    spec:
      serviceAccountName: forebay-csi
      enableServiceLinks: false
      # To find the containers whose mounts need a repair.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      containers:
        - name: plugin
          image: "localhost/forebay:dev"
          imagePullPolicy: IfNotPresent
          args:
            - csi
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: KUBELET_ROOT
              value: "/var/lib/kubelet"
            - name: FOREBAY_LOG_FORMAT
              value: text
            - name: MOUNT_ROOT
              value: "/runtime-mnt"
            - name: FUSE_RECOVERY
              value: "true"
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: kubelet-root
              mountPath: "/var/lib/kubelet"
              mountPropagation: Bidirectional
            # Bidirectional, so that removing a dead mount takes effect on the node.
            - name: mount-root
              mountPath: "/runtime-mnt"
              mountPropagation: Bidirectional
            # Where a pod's mounts are put together before the node sees them.
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: kubelet-root
          hostPath:
            path: "/var/lib/kubelet"
            type: Directory
        - name: mount-root
          hostPath:
            path: "/runtime-mnt"
            type: DirectoryOrCreate
        - name: scratch
          emptyDir: {}

---
# Source: forebay/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forebay-operator
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forebay
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: forebay-operator
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: operator
          image: "localhost/forebay:dev"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --enable-leader-election
            - --engines=thin,alluxio,jindocache,juicefs,nodeconfig
            - --sharing=open
            - --webhook-addr=:9443
          env:
            - name: FOREBAY_IMAGE
              value: "localhost/forebay:dev"
            - name: FOREBAY_LOG_FORMAT
              value: text
            - name: MOUNT_ROOT
              value: "/runtime-mnt"
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: metrics
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          # The webhook answers until the Service has stopped sending to this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          # A standby is ready too. It is not while it takes over, which must not cut the webhook off.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4

---
# Source: forebay/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: forebay-webhook
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
# The operator writes the caBundle. Only pods with one of the two labels are ever sent here.
webhooks:
  - name: schedule.pods.forebay.io
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: fuse.serverful.fluid.io/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    clientConfig:
      service:
        namespace: "forebay-system"
        name: forebay-webhook
        port: 9443
        path: /mutate-fluid-io-v1alpha1-schedulepod
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 15
  - name: sidecar.pods.forebay.io
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: serverless.fluid.io/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    clientConfig:
      service:
        namespace: "forebay-system"
        name: forebay-webhook
        port: 9443
        path: /mutate-fluid-io-v1alpha1-schedulepod
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 15
---
# Source: forebay/templates/csi.yaml
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: fuse.csi.fluid.io
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  attachRequired: false
  # Names the waiting pod, so that the plugin can tell it why it waits.
  podInfoOnMount: true
  # Otherwise the kubelet could walk a whole bucket to change its owner.
  fsGroupPolicy: None
  # No inline volumes: a pod's author must not choose the attributes.
  volumeLifecycleModes: [Persistent]
---
# Source: forebay/templates/csi-rbac.yaml
# RBAC cannot say "its own Node", and every node holds a token of this account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-plugin
      expression: request.userInfo.username == 'system:serviceaccount:forebay-system:forebay-csi'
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
# Source: forebay/templates/nodeconfig-rbac.yaml
# RBAC cannot say "its own pod", and every prepared node holds a token of this account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-node-agent
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/status]
        operations: [UPDATE]
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:forebay-node-setup:forebay-node-agent'
  validations:
    - message: A node agent may report only through its own pod.
      expression: >-
        object.metadata.name in request.userInfo.?extra['authentication.kubernetes.io/pod-name'].orValue([])
---
# Source: forebay/templates/operator-rbac.yaml
# RBAC cannot say "only its own Secrets". A Secret's type cannot change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-operator
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:forebay-system:forebay-operator'
  variables:
    - name: secret
      expression: "request.operation == 'CREATE' ? object : oldObject"
  validations:
    - message: The operator may write only Secrets of the type forebay.io/credentials, and its webhook's certificate.
      expression: >-
        variables.secret.type == 'forebay.io/credentials' ||
        (request.namespace == 'forebay-system' && variables.secret.metadata.name == 'forebay-webhook')
---
# Source: forebay/templates/csi-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  policyName: forebay-csi
  validationActions: [Deny]

---
# Source: forebay/templates/nodeconfig-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-node-agent
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  policyName: forebay-node-agent
  validationActions: [Deny]

---
# Source: forebay/templates/operator-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-operator
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  policyName: forebay-operator
  validationActions: [Deny]
