# Warms the Dataset of s3.yaml or alluxio.yaml now, and again each night.
apiVersion: data.fluid.io/v1alpha1
kind: DataLoad
metadata: {name: demo}
spec:
  dataset: {name: demo}
  target: [{path: /data, replicas: 1}]
---
apiVersion: data.fluid.io/v1alpha1
kind: DataLoad
metadata: {name: demo-nightly}
spec:
  dataset: {name: demo}
  policy: Cron
  schedule: "0 3 * * *"
  runAfter: {kind: DataLoad, name: demo, affinityStrategy: {policy: Require}}
