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
    argocd.argoproj.io/sync-options: Prune=false,Delete=false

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
# Source: forebay/templates/operator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: forebay-operator
  namespace: "forebay-system"
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay
      app.kubernetes.io/component: operator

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
# Source: forebay/templates/access.yaml
# Bound to nobody. Cluster administrators hold the right through their wildcards.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-host-access
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
rules:
  - apiGroups: [forebay.io]
    resources: [hostaccess]
    verbs: [use]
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
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  # The UID, for events about a Dataset, and whether its cache may hold written data.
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
  # A Dataset's runtime is deleted before the Dataset goes.
  - apiGroups: [data.fluid.io]
    resources: [alluxioruntimes, cacheruntimes, jindoruntimes, juicefsruntimes, thinruntimes, vineyardruntimes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [data.fluid.io]
    resources: [alluxioruntimes/status, cacheruntimes/status, jindoruntimes/status, juicefsruntimes/status, thinruntimes/status, vineyardruntimes/status]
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
  - apiGroups: [data.fluid.io]
    resources: [cacheruntimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # On OpenShift, for its own pod.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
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
  # GKE admits critical pods only in a namespace that has a quota for them.
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [forebay-node-critical]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
---
# Source: forebay/templates/platforms.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-privileged
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
# Source: forebay/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-webhook
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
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
# Source: forebay/templates/platforms.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-privileged
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-privileged
subjects:
  - kind: ServiceAccount
    name: forebay-csi
    namespace: "forebay-system"
  - kind: ServiceAccount
    name: forebay-node-agent
    namespace: forebay-node-setup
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
      annotations:
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      serviceAccountName: forebay-csi
      enableServiceLinks: false
      # To find the containers whose mounts must be repaired or withdrawn.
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
              value: "/var/lib/forebay/mounts"
            - name: HOST_ROOT
              value: /host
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
          volumeMounts:
            - name: kubelet-root
              mountPath: "/var/lib/kubelet"
              mountPropagation: Bidirectional
            # Bidirectional, so that removing a dead mount takes effect on the node.
            - name: mount-root
              mountPath: "/var/lib/forebay/mounts"
              mountPropagation: Bidirectional
            # For the caches, and for the mount roots of older volumes, which a node may not have.
            - name: host-root
              mountPath: /host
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
            path: "/var/lib/forebay/mounts"
            type: DirectoryOrCreate
        - name: host-root
          hostPath:
            path: /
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
  replicas: 2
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
      # So that the loss of a node does not take the webhook with it.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: forebay
              app.kubernetes.io/component: operator
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: operator
          image: "localhost/forebay:dev"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --enable-leader-election
            - --engines=thin,alluxio,jindocache,juicefs,cacheruntime,vineyard,nodeconfig
            - --sharing=opt-in
            - --webhook-addr=:9443
          env:
            - name: FOREBAY_IMAGE
              value: "localhost/forebay:dev"
            - name: FOREBAY_LOG_FORMAT
              value: text
            - name: MOUNT_ROOT
              value: "/var/lib/forebay/mounts"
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
# The operator writes the caBundle, and a secret path. Neither is set here, so no upgrade or sync resets them.
# Only pods with one of the two labels are ever sent here.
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
    admissionReviewVersions: [v1]
    # With Fail, the API server would show the secret path to a pod's author. The policy below refuses the pod instead.
    failurePolicy: Ignore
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
    clientConfig:
      service:
        namespace: "forebay-system"
        name: forebay-webhook
        port: 9443
    admissionReviewVersions: [v1]
    # With Fail, the API server would show the secret path to a pod's author. The policy below refuses the pod instead.
    failurePolicy: Ignore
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
# Source: forebay/templates/inline-volumes.yaml
# A second name for the same plugin, since a driver's volumeLifecycleModes cannot change.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: inline.csi.forebay.io
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
    # Otherwise OpenShift admits it only in privileged namespaces.
    security.openshift.io/csi-ephemeral-volume-profile: restricted
spec:
  attachRequired: false
  # Names the pod, which the plugin then reads from the API server.
  podInfoOnMount: true
  # The plugin sets the owner.
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
---
# Source: forebay/templates/access-backup.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-databackups
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [databackups]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: spec-changed
      expression: oldObject == null || dyn(object).?spec != dyn(oldObject).?spec
  variables:
    - name: closed
      expression: "string(dyn(object).?spec.?backupPath.orValue('')).startsWith('local:') ? ['spec.backupPath'] : []"
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' +
        "a backup holds the credentials of the Dataset's mounts. Ask an administrator for the right to get the namespace's Secrets"
---
# Source: forebay/templates/access-migrate.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datamigrates
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datamigrates]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: closed
      expression: >-
        variables.spec.filter(key, !(
          key in ['affinity', 'block', 'from', 'image', 'imagePullPolicy', 'imageTag', 'nodeSelector', 'options',
            'parallelOptions', 'parallelism', 'policy', 'resources', 'runAfter', 'runtimeType', 'schedule',
            'schedulerName', 'to', 'tolerations', 'ttlSecondsAfterFinished'] ||
          key == 'podMetadata' && size(variables.spec.podMetadata.?annotations.orValue({})) == 0 ||
          oldObject != null && variables.spec[?key] == dyn(oldObject).?spec[?key])).map(key, 'spec.' + key)
    - name: usesPvc
      expression: >-
        (oldObject == null || ['from', 'to', 'options'].exists(key, dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])) &&
        ['from', 'to'].exists(side, string(variables.spec[?side].?externalStorage.?uri.orValue('')).startsWith('pvc://'))
    # A new address would get the old credentials.
    - name: secrets0
      expression: >-
        !(oldObject == null || ['from', 'to', 'options'].exists(key, dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])) ? [] :
        ['from', 'to'].map(side, variables.spec[?side].?externalStorage.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    - name: readsAllSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: secrets1
      expression: variables.secrets0.filter(name, name != variables.secrets0[0])
    - name: secrets2
      expression: variables.secrets1.filter(name, name != variables.secrets1[0])
    - name: secrets3
      expression: variables.secrets2.filter(name, name != variables.secrets2[0])
    - name: secrets4
      expression: variables.secrets3.filter(name, name != variables.secrets3[0])
    - name: secrets5
      expression: variables.secrets4.filter(name, name != variables.secrets4[0])
    - name: secrets6
      expression: variables.secrets5.filter(name, name != variables.secrets5[0])
    - name: secrets7
      expression: variables.secrets6.filter(name, name != variables.secrets6[0])
    - name: secrets8
      expression: variables.secrets7.filter(name, name != variables.secrets7[0])
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        !variables.usesPvc || authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'pvc://: this takes the right to create jobs in the namespace. ' +
        'Name a Dataset, or ask an administrator for that right. See docs/security.md'
    - expression: >-
        size(variables.secrets0) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets0[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets0[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets1) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets1[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets1[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets2) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets2[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets2[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets3) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets3[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets3[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets4) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets4[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets4[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets5) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets5[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets5[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets6) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets6[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets6[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets7) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets7[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets7[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
      reason: Forbidden
      message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
---
# Source: forebay/templates/access-migrate.yaml
# On the native engine, the pods use a Dataset's buckets with the Dataset's own Secrets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datamigrates-of-datasets
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datamigrates]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: Dataset}
  # The API server learns of a new CRD late, and would refuse every DataMigrate until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-dataset
      expression: >-
        params != null &&
        params.metadata.?annotations[?'forebay.io/runtime-kind'].orValue('ThinRuntime') == 'ThinRuntime' &&
        ['from', 'to'].exists(side, dyn(object).?spec[?side].?dataset.?name.orValue('') == params.metadata.name)
    - name: sides-changed
      expression: >-
        oldObject == null || ['from', 'to', 'options'].exists(key, dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: secrets0
      expression: >-
        (dyn(params).?spec.?mounts.orValue([]) + [dyn({'encryptOptions': dyn(params).?spec.?sharedEncryptOptions.orValue([])})])
        .map(set, set.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    - name: readsAllSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: secrets1
      expression: variables.secrets0.filter(name, name != variables.secrets0[0])
    - name: secrets2
      expression: variables.secrets1.filter(name, name != variables.secrets1[0])
    - name: secrets3
      expression: variables.secrets2.filter(name, name != variables.secrets2[0])
    - name: secrets4
      expression: variables.secrets3.filter(name, name != variables.secrets3[0])
    - name: secrets5
      expression: variables.secrets4.filter(name, name != variables.secrets4[0])
    - name: secrets6
      expression: variables.secrets5.filter(name, name != variables.secrets5[0])
    - name: secrets7
      expression: variables.secrets6.filter(name, name != variables.secrets6[0])
    - name: secrets8
      expression: variables.secrets7.filter(name, name != variables.secrets7[0])
  validations:
    - expression: >-
        size(variables.secrets0) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets0[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets0[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets1) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets1[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets1[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets2) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets2[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets2[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets3) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets3[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets3[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets4) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets4[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets4[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets5) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets5[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets5[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets6) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets6[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets6[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets7) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets7[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets7[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
      reason: Forbidden
      message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
---
# Source: forebay/templates/access-process.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-dataprocesses
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [dataprocesses]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  # Any edit but the TTL's runs the pod again, with all that it has.
  matchConditions:
    - name: it-runs-again
      expression: >-
        oldObject == null || [dyn(object), dyn(oldObject)].exists(either, either.?spec.orValue({}).exists(key,
          key != 'ttlSecondsAfterFinished' && dyn(object).?spec[?key] != dyn(oldObject).?spec[?key]))
  variables:
    - name: processor
      expression: dyn(object).?spec.?processor.orValue({})
    - name: pod
      expression: variables.processor.?job.?podSpec.orValue({})
    - name: containers
      expression: >-
        [variables.processor.?script.orValue({})] + variables.pod.?containers.orValue([]) +
        variables.pod.?initContainers.orValue([])
    - name: volumes
      expression: variables.pod.?volumes.orValue([]) + variables.processor.?script.?volumes.orValue([])
    - name: volumeTypes
      expression: variables.volumes.map(volume, volume.map(key, string(key)).join(',')).join(',').split(',')
    - name: closed
      expression: >-
        ['hostNetwork', 'hostPID', 'hostIPC'].filter(key, variables.pod[?key].orValue(false) == true) +
        variables.volumeTypes.filter(key, !(key in ['', 'name', 'configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral',
          'image', 'nfs', 'persistentVolumeClaim', 'projected', 'secret'])).map(key, 'volumes[].' + key) +
        (variables.containers.exists(container, container.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0)) ?
          ['ports[].hostPort'] : []) +
        (variables.containers + [variables.pod]).map(part, part.?securityContext.orValue({})).map(context,
          context.filter(key, !(
            key in ['allowPrivilegeEscalation', 'fsGroup', 'fsGroupChangePolicy', 'readOnlyRootFilesystem', 'runAsGroup',
              'runAsNonRoot', 'runAsUser', 'supplementalGroups', 'supplementalGroupsPolicy'] ||
            key == 'privileged' && context.privileged == false ||
            key in ['appArmorProfile', 'seccompProfile'] && context[key].?type.orValue('') != 'Unconfined' ||
            key == 'capabilities' && context.capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE')
          )).map(key, 'securityContext.' + string(key)).join(', ')).filter(keys, keys != '')
    # What reaches the namespace's other objects, or what other policies and webhooks act on.
    - name: ofOwnJob
      expression: >-
        variables.pod.filter(key, !(
          key in ['activeDeadlineSeconds', 'affinity', 'containers', 'enableServiceLinks', 'imagePullSecrets',
            'initContainers', 'nodeSelector', 'restartPolicy', 'schedulerName', 'securityContext', 'serviceAccount',
            'serviceAccountName', 'shareProcessNamespace', 'terminationGracePeriodSeconds', 'tolerations',
            'topologySpreadConstraints', 'volumes'] ||
          key == 'automountServiceAccountToken' && variables.pod[key] == false)).map(key, 'podSpec.' + string(key)) +
        variables.volumeTypes.filter(key, !(key in ['', 'name', 'downwardAPI', 'emptyDir', 'secret'])).map(key, 'volumes[].' + key) +
        (variables.containers.exists(container,
          container.?env.orValue([]).exists(entry, entry.?valueFrom.?configMapKeyRef.hasValue()) ||
          container.?envFrom.orValue([]).exists(source, source.?configMapRef.hasValue())) ? ['variables from a ConfigMap'] : []) +
        ['labels', 'annotations'].filter(key, size(variables.processor.?podMetadata[?key].orValue({})) > 0)
          .map(key, 'podMetadata.' + key)
    - name: workload
      expression: "dyn(object).?spec.?policy.orValue('') == 'Cron' ? 'cronjobs' : 'jobs'"
    # In the order in which the operator picks one.
    - name: account
      expression: >-
        ([variables.processor.?serviceAccountName, variables.pod.?serviceAccountName, variables.pod.?serviceAccount]
          .map(name, string(name.orValue(''))).filter(name, name != '') + [''])[0]
    - name: secrets0
      expression: >-
        (variables.pod.?imagePullSecrets.orValue([]).map(secret, string(secret.?name.orValue(''))) +
          variables.containers.map(container, (
            container.?env.orValue([]).map(entry, string(entry.?valueFrom.?secretKeyRef.?name.orValue(''))) +
            container.?envFrom.orValue([]).map(source, string(source.?secretRef.?name.orValue('')))).join(',')) +
          variables.volumes.map(volume, (
            [string(volume.?secret.?secretName.orValue('')), string(volume.?csi.?nodePublishSecretRef.?name.orValue(''))] +
            volume.?projected.?sources.orValue([]).map(source, string(source.?secret.?name.orValue('')))).join(','))
        ).join(',').split(',').filter(name, name != '')
    - name: readsAllSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: secrets1
      expression: variables.secrets0.filter(name, name != variables.secrets0[0])
    - name: secrets2
      expression: variables.secrets1.filter(name, name != variables.secrets1[0])
    - name: secrets3
      expression: variables.secrets2.filter(name, name != variables.secrets2[0])
    - name: secrets4
      expression: variables.secrets3.filter(name, name != variables.secrets3[0])
    - name: secrets5
      expression: variables.secrets4.filter(name, name != variables.secrets4[0])
    - name: secrets6
      expression: variables.secrets5.filter(name, name != variables.secrets5[0])
    - name: secrets7
      expression: variables.secrets6.filter(name, name != variables.secrets6[0])
    - name: secrets8
      expression: variables.secrets7.filter(name, name != variables.secrets7[0])
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        size(variables.ofOwnJob) == 0 ||
        authorizer.group('batch').resource(variables.workload).namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.ofOwnJob.join(', ') + ': this takes the right to create ' +
        variables.workload + ' in the namespace. Leave it out, or ask an administrator for that right. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'serviceAccountName' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
    - expression: >-
        size(variables.secrets0) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets0[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets0[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets1) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets1[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets1[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets2) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets2[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets2[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets3) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets3[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets3[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets4) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets4[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets4[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets5) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets5[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets5[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets6) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets6[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets6[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets7) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets7[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets7[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
      reason: Forbidden
      message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
---
# Source: forebay/templates/access.yaml
# The scale subresource sets only `replicas`, which needs no right.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-runtimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [alluxioruntimes, cacheruntimes, jindoruntimes, juicefsruntimes, thinruntimes, vineyardruntimes]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: old
      expression: "dyn(oldObject) == null ? dyn({}) : dyn(oldObject).?spec.orValue({})"
    - name: isNative
      expression: >-
        object.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (object.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(object), dyn(oldObject)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(oldObject) == null && object.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: cachePaths
      expression: >-
        ["/var/lib/forebay/cache","/var/cache/forebay"] + [''] +
        variables.old.?tieredstore.?levels.orValue([]).filter(level, level.?volumeType.orValue('') == 'hostPath')
          .map(level, string(level.?path.orValue(''))).join(',').split(',')
    # Only the native engine keeps to a folder of its own under each path.
    - name: isCacheSafe
      expression: >-
        !('spec.tieredstore' in variables.changed) || variables.isNative &&
        variables.spec.tieredstore.all(key, key == 'levels') &&
        variables.spec.tieredstore.?levels.orValue([]).all(level,
          level.all(key, key in ['mediumtype', 'path', 'quota', 'quotaList', 'high', 'low', 'volumeType', 'volumeSource']) &&
          level.?volumeSource.orValue({}).all(key, key == 'emptyDir') &&
          (level.?volumeType.orValue('') == 'emptyDir' ||
            level.?path.orValue('').split(',').all(path, path in variables.cachePaths)))
    - name: account
      expression: "'spec.serviceAccountName' in variables.changed ? string(variables.spec.serviceAccountName) : ''"
    - name: isRestricted
      expression: >-
        [0, 1].map(at, object.kind == 'ThinRuntime' && !variables.onHostNetwork[at] && !variables.hasHostPid[at] &&
          [[variables.spec, variables.old][at]].all(spec, spec.?profileName.orValue('') in ['', 'native'] &&
            !spec.?fuse.?volumeMounts.hasValue() && !spec.?fuse.?ports.hasValue()))
    # On OpenShift, the operator grants the privileged SCC to the account of a runtime whose pods need it.
    - name: gainsPrivilege
      expression: >-
        !variables.isRestricted[0] &&
        (variables.account != '' || variables.isRestricted[1] && variables.spec.?serviceAccountName.orValue('') != '')
    - name: closed
      expression: >-
        variables.unsafe + (variables.isCacheSafe ? [] : ['spec.tieredstore']) +
        (variables.gainsPrivilege && namespaceObject.metadata.?annotations[?'openshift.io/sa.scc.uid-range'].hasValue() ?
          ['spec.serviceAccountName (on OpenShift)'] : [])
    - name: named
      expression: >-
        [variables.spec, variables.old].map(spec, ([string(spec.?secret.orValue(''))] +
          [spec, spec.?fuse.orValue({}), spec.?master.orValue({}), spec.?worker.orValue({})].map(part,
            part.?imagePullSecrets.orValue([]).map(secret, string(secret.?name.orValue(''))).join(',')) +
          spec.?volumes.orValue([]).map(volume, ([string(volume.?secret.?secretName.orValue(''))] +
            volume.?projected.?sources.orValue([]).map(source, string(source.?secret.?name.orValue('')))).join(','))
        ).join(',').split(','))
    - name: secrets0
      expression: variables.named[0].filter(name, name != '' && !(name in variables.named[1]))
    - name: readsAllSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: secrets1
      expression: variables.secrets0.filter(name, name != variables.secrets0[0])
    - name: secrets2
      expression: variables.secrets1.filter(name, name != variables.secrets1[0])
    - name: secrets3
      expression: variables.secrets2.filter(name, name != variables.secrets2[0])
    - name: secrets4
      expression: variables.secrets3.filter(name, name != variables.secrets3[0])
    - name: secrets5
      expression: variables.secrets4.filter(name, name != variables.secrets4[0])
    - name: secrets6
      expression: variables.secrets5.filter(name, name != variables.secrets5[0])
    - name: secrets7
      expression: variables.secrets6.filter(name, name != variables.secrets6[0])
    - name: secrets8
      expression: variables.secrets7.filter(name, name != variables.secrets7[0])
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.serviceAccountName' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
    - expression: >-
        size(variables.secrets0) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets0[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets0[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets1) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets1[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets1[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets2) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets2[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets2[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets3) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets3[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets3[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets4) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets4[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets4[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets5) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets5[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets5[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets6) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets6[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets6[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets7) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets7[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets7[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
      reason: Forbidden
      message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: sourcesChanged
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
    - name: mounts
      expression: "variables.sourcesChanged ? variables.spec.?mounts.orValue([]) : []"
    # Each mount's own options, and the shared ones.
    - name: optionSets
      expression: >-
        !variables.sourcesChanged ? [] : variables.mounts + [dyn({
          'options': dyn(variables.spec.?sharedOptions.orValue({})),
          'encryptOptions': dyn(variables.spec.?sharedEncryptOptions.orValue([]))})]
    - name: unsafeOptions
      expression: >-
        variables.optionSets.map(set, (
          set.?options.orValue({}).filter(name, !(name == 'env_auth' && set.options[name] == 'false')).map(name, string(name)) +
          set.?encryptOptions.orValue([]).map(option, string(option.name))
            .filter(name, !name.lowerAscii().replace('-', '').replace('.', '').replace('_', '').matches('^(s3a?|aws|minio|oss|alluxiounderfss3|fs(s3a?|oss|cos|obs|gcs|gs|azure)|gcs|azure(blob)?|http|hf)?(serviceaccountfile|credentialpath|clientcertificatepath|serviceprincipalfile)$'))
        ).filter(name, !name.lowerAscii().replace('-', '').replace('.', '').replace('_', '').matches('^(s3a?|aws|minio|oss|alluxiounderfss3|fs(s3a?|oss|cos|obs|gcs|gs|azure)|gcs|azure(blob)?|http|hf)?(endpoint(url|region)?|url|bucket|(default)?region(name)?|provider|usetls|connectionsslenabled|(force)?pathstyle(access)?|disablednsbuckets|access(key(id|secret)?)?|secret((access)?key)?|ak(id|secret)|(session|security|access)?token|ca(cert|crt|bundle)|headers|no(slash|escape)|serviceaccountcredentials|account(name|key)?|key|storageaccount(name|key)|sasurl|connectionstring|tenant(id)?|client(id|secret)|role(arn|sessionname|sessionduration|externalid)|requesterpays|userproject|(object)?acl|bucketpolicyonly|storageclass|accesstier|serversideencryption|sse(kmskeyid|customer(algorithm|key|keybase64))|list(chunk|version|urlencode)|v2auth|directory(bucket|markers)|use(dualstack|accelerateendpoint)|chunksize|(upload|copy)cutoff|uploadconcurrency|maxuploadparts|disable(checksum|http2))$')).join(', ')
        ).filter(names, names != '')
    - name: closed
      expression: >-
        variables.spec.filter(key, !(key in ['accessModes', 'mounts', 'nodeAffinity', 'owner', 'placement', 'runtimes',
            'sharedOptions', 'sharedEncryptOptions', 'tolerations']) &&
          (oldObject == null || variables.spec[?key] != dyn(oldObject).?spec[?key])).map(key, 'spec.' + key) +
        variables.mounts.map(mount, mount.filter(key,
            !(key in ['name', 'mountPoint', 'path', 'readOnly', 'shared', 'options', 'encryptOptions'])).join(', '))
          .filter(keys, keys != '').map(keys, 'spec.mounts[].' + keys) +
        variables.mounts.filter(mount, !mount.mountPoint.matches(
            '^(s3[an]?|minio|oss|cosn?|obs|gc?s|az|azure|azureblob|wasbs|abfss|https?|hf|dataset)://'))
          .map(mount, 'the mountPoint of mount ' + mount.?name.orValue('with no name')) +
        variables.unsafeOptions.map(names, 'option ' + names)
    - name: secrets0
      expression: >-
        variables.optionSets.map(set, set.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    - name: readsAllSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: secrets1
      expression: variables.secrets0.filter(name, name != variables.secrets0[0])
    - name: secrets2
      expression: variables.secrets1.filter(name, name != variables.secrets1[0])
    - name: secrets3
      expression: variables.secrets2.filter(name, name != variables.secrets2[0])
    - name: secrets4
      expression: variables.secrets3.filter(name, name != variables.secrets3[0])
    - name: secrets5
      expression: variables.secrets4.filter(name, name != variables.secrets4[0])
    - name: secrets6
      expression: variables.secrets5.filter(name, name != variables.secrets5[0])
    - name: secrets7
      expression: variables.secrets6.filter(name, name != variables.secrets6[0])
    - name: secrets8
      expression: variables.secrets7.filter(name, name != variables.secrets7[0])
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        size(variables.secrets0) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets0[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets0[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets1) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets1[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets1[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets2) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets2[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets2[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets3) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets3[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets3[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets4) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets4[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets4[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets5) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets5[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets5[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets6) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets6[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets6[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: >-
        size(variables.secrets7) == 0 || variables.readsAllSecrets ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets7[0]).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'you may not read Secret ' + variables.secrets7[0] +
        '. Name another, or ask an administrator for the right to get it'
    - expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
      reason: Forbidden
      message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-alluxioruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: AlluxioRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its AlluxioRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-cacheruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: CacheRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its CacheRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-jindoruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: JindoRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its JindoRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-juicefsruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: JuiceFSRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its JuiceFSRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-thinruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: ThinRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its ThinRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-datasets-of-vineyardruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [datasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: VineyardRuntime}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
          dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
  variables:
    - name: spec
      expression: dyn(params).?spec.orValue({})
    - name: old
      expression: "dyn(null) == null ? dyn({}) : dyn(null).?spec.orValue({})"
    - name: isNative
      expression: >-
        params.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
    - name: changed
      expression: >-
        variables.spec.filter(key, !(key in ["fuse","client","master","worker","jobMaster","jobWorker"]) && variables.spec[?key] != variables.old[?key])
          .map(key, 'spec.' + key) +
        variables.spec.?fuse.orValue({}).filter(key, variables.spec.fuse[?key] != variables.old.?fuse[?key])
          .map(key, 'spec.fuse.' + key) +
        variables.spec.?client.orValue({}).filter(key, variables.spec.client[?key] != variables.old.?client[?key])
          .map(key, 'spec.client.' + key) +
        variables.spec.?master.orValue({}).filter(key, variables.spec.master[?key] != variables.old.?master[?key])
          .map(key, 'spec.master.' + key) +
        variables.spec.?worker.orValue({}).filter(key, variables.spec.worker[?key] != variables.old.?worker[?key])
          .map(key, 'spec.worker.' + key) +
        variables.spec.?jobMaster.orValue({}).filter(key, variables.spec.jobMaster[?key] != variables.old.?jobMaster[?key])
          .map(key, 'spec.jobMaster.' + key) +
        variables.spec.?jobWorker.orValue({}).filter(key, variables.spec.jobWorker[?key] != variables.old.?jobWorker[?key])
          .map(key, 'spec.jobWorker.' + key)
    - name: onHostNetwork
      expression: >-
        [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
          spec.?serviceAccountName.orValue('') == '' && (params.kind == 'JuiceFSRuntime' ||
            !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
          spec.fuse.networkMode != 'ContainerNetwork')
    - name: hasHostPid
      expression: >-
        [dyn(params), dyn(null)].map(runtime, runtime != null &&
          runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
    - name: unsafe
      expression: >-
        (dyn(null) == null && params.kind != 'ThinRuntime' ? ['kind'] : []) +
        (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
        (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
        variables.changed.filter(field, !(
          field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
          field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
          variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
          field == 'spec.fuse.podMetadata' && size(variables.spec.fuse.podMetadata.?annotations.orValue({})) == 0 && variables.spec.fuse.podMetadata.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')))
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its VineyardRuntime has host access (' + variables.unsafe.join(', ') + ')']
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
    - expression: >-
        variables.account == '' ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(variables.account).check('impersonate').allowed() ||
        authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(variables.account).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + 'spec.mounts, which its runtime reads as an account' + ': you may not act as ServiceAccount ' + variables.account +
        '. Ask an administrator for the right to impersonate it'
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-dataloads
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [dataloads]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: closed
      expression: >-
        variables.spec.filter(key, !(
          key in ['affinity', 'dataset', 'loadMetadata', 'nodeSelector', 'options', 'policy', 'resources', 'runAfter',
            'schedule', 'schedulerName', 'target', 'tolerations', 'ttlSecondsAfterFinished'] ||
          key == 'podMetadata' && size(variables.spec.podMetadata.?annotations.orValue({})) == 0 ||
          oldObject != null && variables.spec[?key] == dyn(oldObject).?spec[?key])).map(key, 'spec.' + key)
  validations:
    - expression: >-
        size(variables.closed) == 0 || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': ' + variables.closed.join(', ') +
        ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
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
        scope: "*"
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
# Source: forebay/templates/inline-volumes.yaml
# The plugin knows a FUSE pod by its owner reference, which the pod's author could forge.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-inline-volumes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: names-the-driver-or-has-a-record
      expression: >-
        [dyn(object), dyn(oldObject)].exists(one, one != null &&
          [one.?spec, one.?spec.?template.?spec].exists(pod, pod.?volumes.orValue([]).exists(volume, volume.?csi.?driver.orValue('') == 'inline.csi.forebay.io'))) ||
        request.kind.kind == 'DaemonSet' && ["forebay.io/owner","forebay.io/rollout","forebay.io/sweep","forebay.io/former-sweep"].exists(key, object.metadata.?annotations[?key].hasValue() &&
          (key != 'forebay.io/owner' || object.metadata.annotations[key].startsWith('ThinRuntime/')))
  variables:
    - name: keepsTemplate
      expression: >-
        oldObject != null && (dyn(object).spec.template == dyn(oldObject).spec.template ||
          ![dyn(object).?spec.?template.?spec, dyn(oldObject).?spec.?template.?spec].exists(pod, pod.?volumes.orValue([]).exists(volume, volume.?csi.?driver.orValue('') == 'inline.csi.forebay.io')))
    # Removing a record is harmless, and retries a rollout.
    - name: keepsRecords
      expression: >-
        oldObject != null && ["forebay.io/owner","forebay.io/rollout","forebay.io/sweep","forebay.io/former-sweep"].all(key, !object.metadata.?annotations[?key].hasValue() ||
          object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
    - name: isTrusted
      expression: >-
        request.userInfo.username in
          ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] ||
        authorizer.group('forebay.io').resource('inlinevolumes').namespace(request.namespace).check('use').allowed()
  validations:
    - message: >-
        Volumes of the driver inline.csi.forebay.io, and the operator's annotations on a DaemonSet, are for Forebay's own
        pods. Use a Dataset's PVC, or edit its runtime.
      reason: Forbidden
      expression: variables.keepsTemplate && variables.keepsRecords || variables.isTrusted || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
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
        scope: "*"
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
        scope: "*"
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
# Source: forebay/templates/platforms.yaml
# RBAC cannot say "only bindings to this role".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-role-bindings
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [rolebindings]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:forebay-system:forebay-operator'
  validations:
    - message: The operator may bind only the roles forebay-privileged and forebay-node-agent.
      expression: >-
        object.roleRef.kind + '/' + object.roleRef.name in ['ClusterRole/forebay-privileged', 'Role/forebay-node-agent']
---
# Source: forebay/templates/platforms.yaml
# On OpenShift, the account forebay-engine has the privileged SCC in each namespace with a runtime.
# Without this policy, so would everybody who may create pods there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-engine-account
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [daemonsets, statefulsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["batch"]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: as-the-account
      expression: >-
        request.userInfo.username.endsWith(':forebay-engine') ||
        [dyn(object).?spec, dyn(object).?spec.?template.?spec, dyn(object).?spec.?jobTemplate.?spec.?template.?spec]
          .exists(pod, pod.?serviceAccountName.orValue('') == 'forebay-engine')
  variables:
    - name: isUnchanged
      expression: >-
        oldObject != null && (request.kind.kind == 'Pod' ? dyn(object).spec == dyn(oldObject).spec :
          ['template', 'jobTemplate'].all(key, dyn(object).spec[?key] == dyn(oldObject).spec[?key]))
    - name: isTrusted
      expression: >-
        request.userInfo.username == 'system:serviceaccount:forebay-system:forebay-operator' || request.userInfo.username in
          ['daemon-set', 'statefulset', 'job', 'cronjob'].map(name, 'system:serviceaccount:kube-system:' + name + '-controller')
  validations:
    - message: >-
        The ServiceAccount forebay-engine is for Forebay's own pods. Use another, or ask an administrator for the
        ClusterRole forebay-host-access.
      reason: Forbidden
      expression: variables.isUnchanged || variables.isTrusted || authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
---
# Source: forebay/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-webhook
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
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
---
# Source: forebay/templates/access-backup.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-databackups
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-databackups
  validationActions: [Deny]

---
# Source: forebay/templates/access-migrate.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datamigrates
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datamigrates
  validationActions: [Deny]
---
# Source: forebay/templates/access-migrate.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datamigrates-of-datasets
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datamigrates-of-datasets
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow

---
# Source: forebay/templates/access-process.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-dataprocesses
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-dataprocesses
  validationActions: [Deny]

---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-runtimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-runtimes
  validationActions: [Deny]
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets
  validationActions: [Deny]
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-alluxioruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-alluxioruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-cacheruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-cacheruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-jindoruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-jindoruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-juicefsruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-juicefsruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-thinruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-thinruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-datasets-of-vineyardruntimes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-datasets-of-vineyardruntimes
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Source: forebay/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-dataloads
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: access
spec:
  policyName: forebay-dataloads
  validationActions: [Deny]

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
# Source: forebay/templates/inline-volumes.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-inline-volumes
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: csi
spec:
  policyName: forebay-inline-volumes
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

---
# Source: forebay/templates/platforms.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-role-bindings
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
spec:
  policyName: forebay-role-bindings
  validationActions: [Deny]
---
# Source: forebay/templates/platforms.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-engine-account
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: platform
spec:
  policyName: forebay-engine-account
  validationActions: [Deny]

---
# Source: forebay/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-webhook-schedule
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
spec:
  policyName: forebay-webhook
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: fuse.serverful.fluid.io/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
---
# Source: forebay/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-webhook-sidecar
  labels:
    app.kubernetes.io/name: forebay
    app.kubernetes.io/component: webhook
spec:
  policyName: forebay-webhook
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: serverless.fluid.io/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
