# Pods mount the PVC `steps` at /var/run/vineyard, where Vineyard's client looks for its settings.
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: steps}
---
apiVersion: data.fluid.io/v1alpha1
kind: VineyardRuntime
metadata: {name: steps}
spec:
  replicas: 2
  # With three, the objects outlast the loss of a master's pod.
  master: {replicas: 3}
  tieredstore:
    levels:
      - {mediumtype: MEM, quota: 4Gi, high: "0.8", low: "0.3"}
      - {mediumtype: SSD, path: /var/lib/forebay/cache}
