# Copies a bucket into a Dataset, warms a node, processes the files there, and copies the results out.
# It needs the Secret s3-keys, files in the bucket incoming, and the buckets pipeline and outgoing.
# Follow it with `forebay status pipeline`, or `kubectl wait datamigrate/publish --for=condition=Ready`.
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: pipeline}
spec:
  accessModes: [ReadWriteMany]
  mounts: [{name: work, path: /, mountPoint: "s3://pipeline", options: {endpoint: "http://minio.storage.svc:9000"}}]
  sharedEncryptOptions:
    - {name: access-key, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
    - {name: secret-key, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
---
apiVersion: data.fluid.io/v1alpha1
kind: ThinRuntime
metadata: {name: pipeline}
spec: {profileName: native, tieredstore: {levels: [{mediumtype: SSD, path: /var/cache/forebay, quota: 10Gi}]}}
---
apiVersion: data.fluid.io/v1alpha1
kind: DataMigrate
metadata: {name: fetch}
spec:
  from:
    externalStorage:
      uri: s3://incoming
      encryptOptions:
        - {name: access-key, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
        - {name: secret-key, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
  to: {dataset: {name: pipeline, path: /raw}}
  options: {endpoint: "http://minio.storage.svc:9000"}
  parallelism: 2
---
apiVersion: data.fluid.io/v1alpha1
kind: DataLoad
metadata: {name: warm}
spec:
  runAfter: {kind: DataMigrate, name: fetch}
  dataset: {name: pipeline}
  target: [{path: /raw}]
---
apiVersion: data.fluid.io/v1alpha1
kind: DataProcess
metadata: {name: convert}
spec:
  # On the node that has just been warmed.
  runAfter: {kind: DataLoad, name: warm, affinityStrategy: {policy: Require}}
  dataset: {name: pipeline, mountPath: /data}
  processor:
    script:
      image: busybox:1
      command: [sh, -e]
      source: |
        cd /data/raw
        find . -type f | while IFS= read -r file; do
          mkdir -p "../results/${file%/*}"
          tr a-z A-Z <"$file" >"../results/$file"
        done
---
apiVersion: data.fluid.io/v1alpha1
kind: DataMigrate
metadata: {name: publish}
spec:
  runAfter: {kind: DataProcess, name: convert}
  from: {dataset: {name: pipeline, path: /results}}
  to:
    externalStorage:
      uri: s3://outgoing
      encryptOptions:
        - {name: access-key, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
        - {name: secret-key, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
  options: {endpoint: "http://minio.storage.svc:9000"}
