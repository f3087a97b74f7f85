apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: demo}
spec:
  mounts:
    - name: data
      mountPoint: s3://demo
      options:
        alluxio.underfs.s3.endpoint: http://minio.storage.svc:9000
        alluxio.underfs.s3.disable.dns.buckets: "true"
        alluxio.underfs.s3.inherit.acl: "false"
      encryptOptions:
        - {name: s3a.accessKeyId, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
        - {name: s3a.secretKey, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
---
apiVersion: data.fluid.io/v1alpha1
kind: AlluxioRuntime
metadata: {name: demo}
spec:
  replicas: 2
  tieredstore: {levels: [{mediumtype: SSD, path: /var/cache/forebay, quota: 10Gi}]}
  # Enough for a trial. A master needs more for millions of files.
  jvmOptions: [-Xmx512m]
