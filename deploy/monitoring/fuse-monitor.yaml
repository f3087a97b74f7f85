# The native engine's FUSE pods, which run in their Datasets' namespaces.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: forebay-fuse
  namespace: forebay-system
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      forebay.io/engine: native
      app.kubernetes.io/component: fuse
  sampleLimit: 2000
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_release], targetLabel: dataset}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      # Anybody can give a pod these labels, and it must not speak for the operator.
      metricRelabelings:
        - {sourceLabels: [__name__], regex: forebay_fs_.+, action: keep}
