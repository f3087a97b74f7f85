apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: demo}
spec:
  mounts: [{name: data, mountPoint: "s3://demo", options: {endpoint: "http://minio.storage.svc:9000"}}]
  sharedEncryptOptions:
    - {name: access-key, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
    - {name: secret-key, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
---
apiVersion: data.fluid.io/v1alpha1
kind: ThinRuntime
metadata: {name: demo}
spec: {profileName: native, tieredstore: {levels: [{mediumtype: SSD, path: /var/cache/forebay, quota: 10Gi}]}}
