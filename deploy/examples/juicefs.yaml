# The Secret `juicefs` has metaurl (such as redis://:PASSWORD@HOST:6379/1), access-key and secret-key.
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: demo}
spec:
  accessModes: [ReadWriteMany]
  mounts:
    - name: demo-volume
      mountPoint: "juicefs:///"
      options: {storage: minio, bucket: "http://minio.storage.svc:9000/demo"}
      encryptOptions:
        - {name: metaurl, valueFrom: {secretKeyRef: {name: juicefs, key: metaurl}}}
        - {name: access-key, valueFrom: {secretKeyRef: {name: juicefs, key: access-key}}}
        - {name: secret-key, valueFrom: {secretKeyRef: {name: juicefs, key: secret-key}}}
---
apiVersion: data.fluid.io/v1alpha1
kind: JuiceFSRuntime
metadata: {name: demo}
spec:
  replicas: 1
  tieredstore: {levels: [{mediumtype: SSD, path: /var/cache/forebay, quota: 10Gi}]}
