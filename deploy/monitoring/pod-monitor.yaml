apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: forebay
  namespace: forebay-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: forebay
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
    - port: metrics
      # A Dataset's series keep the Dataset's namespace, not the operator's.
      honorLabels: true
