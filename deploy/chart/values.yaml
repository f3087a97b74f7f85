# Forebay's one image. The nodes must have it, or be able to pull it.
image:
  repository: localhost/forebay
  tag: dev
  # Such as sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# Secrets in Forebay's namespace, such as [{name: registry}].
imagePullSecrets: []

# The engines to run. Only these get their CRDs and their rights.
engines: [thin, alluxio, jindocache, juicefs, cacheruntime, vineyard, nodeconfig]

# The kubelet's --root-dir.
kubeletRoot: /var/lib/kubelet

# The folder on each node under which FUSE pods mount. Existing Datasets keep the one that they were bound with.
mountRoot: /var/lib/forebay/mounts

# Of the operator and the CSI plugin: text or json.
logFormat: text

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, such as the ones that your Prometheus selects by.
  labels: {}

crds:
  # Install and upgrade the CRDs. They stay when the release is uninstalled.
  enabled: true

# What amounts to root on the nodes takes the ClusterRole forebay-host-access. See docs/security.md.
hostAccess:
  # With false, whoever may create a runtime is root on the nodes.
  restricted: true
  # The folders in which anybody may put a cache of the native engine.
  cachePaths: [/var/lib/forebay/cache, /var/cache/forebay]

editors:
  # Adds Datasets, native ThinRuntimes and data operations to the built-in roles view, edit and admin.
  enabled: false

# Your own list of what runtimes and Datasets may do, in place of the one that hostAccess has.
tenants:
  enabled: false
  policy:
    trustedNamespaces: []
    runtimes: [ThinRuntime]
    profiles: [native, rclone]
    fields: [spec.fuse.options]
    images: []
    hostPaths: ["/var/lib/forebay/cache/{namespace}/", "/var/cache/forebay/{namespace}/"]
    hostNetwork: false
    sources: ["s3://"]
    mountOptions: [access-key, secret-key, access_key_id, secret_access_key, session_token, region, endpoint]
    secrets: ["*"]
    serviceAccounts: []

operator:
  # One leads, and the others stand by. All serve the webhook, which needs two to outlast a drain.
  replicas: 2
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  # More flags of `forebay run`, such as [--engine-poll=60].
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Who may read a Dataset that does not say: opt-in (its own namespace), or open (all). See docs/sharing.md.
sharing: opt-in

# Sends pods that ask for it to the nodes that hold their data. See docs/scheduling.md.
webhook:
  enabled: true
  # While it is down, pods that ask for it are refused (Fail), or admitted unchanged (Ignore). Others never wait.
  failurePolicy: Fail

# Pods can mount a Dataset only on nodes that run the CSI plugin.
csi:
  # Repairs the mounts of running pods after their FUSE pod restarts.
  fuseRecovery: true
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  # More flags of `forebay csi`.
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity: {}
  priorityClassName: system-node-critical
