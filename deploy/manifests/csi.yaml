apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: fuse.csi.fluid.io
  labels:
    app.kubernetes.io/name: forebay-csi
spec:
  attachRequired: false
  # Names the waiting pod, so that the plugin can tell it why it waits.
  podInfoOnMount: true
  # Otherwise the kubelet could walk a whole bucket to change its owner.
  fsGroupPolicy: None
  # No inline volumes: a pod's author must not choose the attributes.
  volumeLifecycleModes: [Persistent]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: forebay-csi
  namespace: forebay-system
  labels:
    app.kubernetes.io/name: forebay-csi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay-csi
rules:
  # The labels that start FUSE pods. The admission policy below narrows `patch` to those.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # The clean policy.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  # The state of FUSE pods, and whether a waiting pod still exists.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # Why a node has no FUSE pod.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay-csi
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: forebay-csi
subjects:
  - kind: ServiceAccount
    name: forebay-csi
    namespace: forebay-system
---
# RBAC cannot say "its own Node", and every node holds a token of this account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay-csi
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-csi
  labels:
    app.kubernetes.io/name: forebay-csi
spec:
  policyName: forebay-csi
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: forebay-csi
  namespace: forebay-system
  labels:
    app.kubernetes.io/name: forebay-csi
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay-csi
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forebay-csi
    spec:
      serviceAccountName: forebay-csi
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: plugin
          image: localhost/forebay:dev
          imagePullPolicy: IfNotPresent
          args: [csi]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: kubelet-root
              mountPath: /var/lib/kubelet
              mountPropagation: Bidirectional
            # Bidirectional, so that removing a dead mount takes effect on the node.
            - name: mount-root
              mountPath: /runtime-mnt
              mountPropagation: Bidirectional
            # Where a pod's mounts are put together before the node sees them.
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: kubelet-root
          hostPath:
            path: /var/lib/kubelet
            type: Directory
        - name: mount-root
          hostPath:
            path: /runtime-mnt
            type: DirectoryOrCreate
        - name: scratch
          emptyDir: {}
