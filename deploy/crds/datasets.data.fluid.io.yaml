# Written by `cargo xtask codegen`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: forebay
  name: datasets.data.fluid.io
spec:
  group: data.fluid.io
  names:
    categories:
    - fluid
    kind: Dataset
    plural: datasets
    shortNames:
    - dataset
    singular: dataset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ufsTotal
      name: Ufs Total Size
      type: string
    - jsonPath: .status.cacheStates.cached
      name: Cached
      type: string
    - jsonPath: .status.cacheStates.cacheCapacity
      name: Cache Capacity
      type: string
    - jsonPath: .status.cacheStates.cachedPercentage
      name: Cached Percentage
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.hcfs.endpoint
      name: HCFS URL
      priority: 10
      type: string
    - jsonPath: .status.fileNum
      name: TOTAL FILES
      priority: 11
      type: string
    - jsonPath: .status.cacheStates.cacheHitRatio
      name: CACHE HIT RATIO
      priority: 10
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Remote data that pods read through the PVC of the same name, once a runtime of
          that name serves it.
        properties:
          spec:
            description: The sources of a Dataset, and how pods may use them.
            properties:
              accessModes:
                description: Access modes of the PVC; ReadOnlyMany if empty. Fixed once the PVC exists.
                items:
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: "[]: use ReadOnlyMany, ReadWriteMany, ReadWriteOnce, ReadWriteOncePod"
                  messageExpression: "\"[%d]: use ReadOnlyMany, ReadWriteMany, ReadWriteOnce, ReadWriteOncePod\".format([self.map(mode, mode in [\"ReadOnlyMany\",\"ReadWriteMany\",\"ReadWriteOnce\",\"ReadWriteOncePod\"]).indexOf(false)])"
                  optionalOldSelf: true
                  rule: >-
                    (oldSelf.hasValue() && oldSelf.value() == self) || (self.all(mode, mode in
                    ["ReadOnlyMany","ReadWriteMany","ReadWriteOnce","ReadWriteOncePod"]))
              dataRestoreLocation:
                description: A DataBackup that new Alluxio masters start from, if their journal is empty.
                properties:
                  nodeName:
                    description: The node that holds a local:// backup. The masters run there.
                    type: string
                  path:
                    description: "The DataBackup's backupPath: pvc://NAME/PATH, or local:///PATH."
                    type: string
                type: object
              mounts:
                description: The sources. Each appears as a folder of the volume.
                items:
                  description: One source of data.
                  properties:
                    encryptOptions:
                      description: Options whose values are in Secrets. They reach the engine as files.
                      items:
                        description: An option whose value is in a Secret.
                        properties:
                          name:
                            description: The option's name.
                            maxLength: 253
                            type: string
                          valueFrom:
                            description: Where the value is.
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the Dataset's namespace.
                                properties:
                                  key:
                                    description: The key that holds the value.
                                    maxLength: 253
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    maxLength: 253
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                      maxItems: 256
                      type: array
                    mountPoint:
                      description: The source's address, such as s3://bucket/prefix.
                      maxLength: 4096
                      minLength: 5
                      type: string
                    name:
                      description: The source's name, and its folder in the volume unless path is set.
                      maxLength: 253
                      type: string
                    options:
                      additionalProperties:
                        type: string
                      description: Settings for this source, such as its endpoint. Put keys in encryptOptions.
                      maxProperties: 256
                      type: object
                    path:
                      description: The source's absolute path in the volume; /NAME if empty.
                      maxLength: 4096
                      type: string
                    readOnly:
                      description: Refuses writes to this source, even if the Dataset is writable.
                      type: boolean
                    shared:
                      description: Asks the engine to open this source to all of its users, where it has users.
                      type: boolean
                  required:
                  - mountPoint
                  type: object
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: "[].mountPoint: a dataset:// mount must be the only one; put it in a Dataset of its own"
                  messageExpression: "\"[%d].mountPoint: a dataset:// mount must be the only one; put it in a Dataset of its own\".format([self.map(mount, !mount.mountPoint.startsWith('dataset://') || size(self) == 1).indexOf(false)])"
                  optionalOldSelf: true
                  rule: >-
                    (oldSelf.hasValue() && oldSelf.value() == self) || (self.all(mount,
                    !mount.mountPoint.startsWith('dataset://') || size(self) == 1))
                - message: "[].mountPoint: write dataset://NAMESPACE/NAME, or dataset://NAMESPACE/NAME/PATH"
                  messageExpression: "\"[%d].mountPoint: write dataset://NAMESPACE/NAME, or dataset://NAMESPACE/NAME/PATH\".format([self.map(mount, !mount.mountPoint.startsWith('dataset://') || mount.mountPoint.matches('^dataset://[^/]+/[^/]')).indexOf(false)])"
                  optionalOldSelf: true
                  rule: >-
                    (oldSelf.hasValue() && oldSelf.value() == self) || (self.all(mount,
                    !mount.mountPoint.startsWith('dataset://') ||
                    mount.mountPoint.matches('^dataset://[^/]+/[^/]')))
                - message: "[].encryptOptions: each needs valueFrom.secretKeyRef, with the name of a Secret and one of its keys"
                  messageExpression: "\"[%d].encryptOptions: each needs valueFrom.secretKeyRef, with the name of a Secret and one of its keys\".format([self.map(mount, !has(mount.encryptOptions) || mount.encryptOptions.all(option, has(option.valueFrom) && has(option.valueFrom.secretKeyRef) && option.valueFrom.secretKeyRef.name != '')).indexOf(false)])"
                  optionalOldSelf: true
                  rule: >-
                    (oldSelf.hasValue() && oldSelf.value() == self) || (self.all(mount,
                    !has(mount.encryptOptions) || mount.encryptOptions.all(option, has(option.valueFrom) &&
                    has(option.valueFrom.secretKeyRef) && option.valueFrom.secretKeyRef.name != '')))
              nodeAffinity:
                description: Limits the nodes that cache workers run on.
                properties:
                  required:
                    description: Terms of which a node must match one.
                    properties:
                      nodeSelectorTerms:
                        items:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchFields:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                          type: object
                        type: array
                    required:
                    - nodeSelectorTerms
                    type: object
                type: object
              owner:
                description: The user and group that the files appear to belong to.
                properties:
                  gid:
                    description: The group's number.
                    format: int64
                    type: integer
                  group:
                    description: The group's name.
                    type: string
                  uid:
                    description: The user's number.
                    format: int64
                    type: integer
                  user:
                    description: The user's name.
                    type: string
                required:
                - gid
                - group
                - uid
                - user
                type: object
              placement:
                description: >-
                  Whether workers may share a node with those of other Datasets. Exclusive if
                  empty.
                enum:
                - Exclusive
                - ""
                - Shared
                type: string
              runtimes:
                description: Accepted for compatibility. A runtime is chosen by having the Dataset's name.
                items:
                  description: A runtime that serves a Dataset.
                  properties:
                    category:
                      description: "What the runtime is for: Accelerate."
                      type: string
                    masterReplicas:
                      description: How many masters the runtime asks for.
                      format: int32
                      type: integer
                    name:
                      description: The runtime's name.
                      type: string
                    namespace:
                      description: The runtime's namespace.
                      type: string
                    type:
                      description: The engine, such as thin.
                      type: string
                  type: object
                type: array
              sharedEncryptOptions:
                description: Options from Secrets for every mount. A mount's own options win.
                items:
                  description: An option whose value is in a Secret.
                  properties:
                    name:
                      description: The option's name.
                      maxLength: 253
                      type: string
                    valueFrom:
                      description: Where the value is.
                      properties:
                        secretKeyRef:
                          description: A key of a Secret in the Dataset's namespace.
                          properties:
                            key:
                              description: The key that holds the value.
                              maxLength: 253
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: "[]: it needs valueFrom.secretKeyRef, with the name of a Secret and one of its keys"
                  messageExpression: "\"[%d]: it needs valueFrom.secretKeyRef, with the name of a Secret and one of its keys\".format([self.map(option, has(option.valueFrom) && has(option.valueFrom.secretKeyRef) && option.valueFrom.secretKeyRef.name != '').indexOf(false)])"
                  optionalOldSelf: true
                  rule: >-
                    (oldSelf.hasValue() && oldSelf.value() == self) || (self.all(option,
                    has(option.valueFrom) && has(option.valueFrom.secretKeyRef) &&
                    option.valueFrom.secretKeyRef.name != ''))
              sharedOptions:
                additionalProperties:
                  type: string
                description: Options for every mount. A mount's own options win.
                maxProperties: 256
                type: object
              tolerations:
                description: Taints that cache workers put up with.
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
            type: object
          status:
            description: What Forebay last saw of a Dataset.
            properties:
              cacheStates:
                additionalProperties:
                  type: string
                description: The runtime's cache statistics.
                type: object
              conditions:
                description: Ready says whether pods can use the Dataset, and if not, why.
                items:
                  description: One aspect of an object's health.
                  properties:
                    involvedKind:
                      description: The kind of the object to correct, if the cause is in one.
                      type: string
                    lastProbeTime:
                      description: "On a runtime: when the present status was first seen."
                      format: date-time
                      type: string
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: "On a Dataset: when the status, reason or message last changed."
                      format: date-time
                      type: string
                    message:
                      description: The cause in words, with the fix where there is one.
                      type: string
                    observedGeneration:
                      description: "On a NodeConfig: the generation of the spec that this is about."
                      format: int64
                      type: integer
                    reason:
                      description: A short, stable name for the cause.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              dataBackupRef:
                description: Kept for old clients; never set.
                type: string
              dataLoadRef:
                description: Kept for old clients; never set.
                type: string
              datasetRef:
                description: The Datasets that refer to this one, as NAMESPACE/NAME.
                items:
                  type: string
                type: array
              fileNum:
                description: The number of files in all sources, where the engine counts them.
                type: string
              hcfs:
                description: How Hadoop clients reach the cache, where the engine lets them.
                properties:
                  endpoint:
                    description: The address for Hadoop clients.
                    type: string
                  underlayerFileSystemVersion:
                    description: The Hadoop version that the engine's HDFS client speaks.
                    type: string
                type: object
              mounts:
                description: The sources in effect, without their options.
                items:
                  description: One source of data.
                  properties:
                    encryptOptions:
                      description: Options whose values are in Secrets. They reach the engine as files.
                      items:
                        description: An option whose value is in a Secret.
                        properties:
                          name:
                            description: The option's name.
                            type: string
                          valueFrom:
                            description: Where the value is.
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the Dataset's namespace.
                                properties:
                                  key:
                                    description: The key that holds the value.
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                    mountPoint:
                      description: The source's address, such as s3://bucket/prefix.
                      minLength: 5
                      type: string
                    name:
                      description: The source's name, and its folder in the volume unless path is set.
                      type: string
                    options:
                      additionalProperties:
                        type: string
                      description: Settings for this source, such as its endpoint. Put keys in encryptOptions.
                      type: object
                    path:
                      description: The source's absolute path in the volume; /NAME if empty.
                      type: string
                    readOnly:
                      description: Refuses writes to this source, even if the Dataset is writable.
                      type: boolean
                    shared:
                      description: Asks the engine to open this source to all of its users, where it has users.
                      type: boolean
                  required:
                  - mountPoint
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              operationRef:
                additionalProperties:
                  type: string
                description: The data operations under way, by kind.
                type: object
              phase:
                description: NotBound, Bound, or Failed if something broke after binding.
                type: string
              runtimes:
                description: The runtime that serves the Dataset.
                items:
                  description: A runtime that serves a Dataset.
                  properties:
                    category:
                      description: "What the runtime is for: Accelerate."
                      type: string
                    masterReplicas:
                      description: How many masters the runtime asks for.
                      format: int32
                      type: integer
                    name:
                      description: The runtime's name.
                      type: string
                    namespace:
                      description: The runtime's namespace.
                      type: string
                    type:
                      description: The engine, such as thin.
                      type: string
                  type: object
                type: array
              ufsTotal:
                description: The size of all sources, where the engine counts it.
                type: string
            required:
            - conditions
            type: object
        title: Dataset
        type: object
        x-kubernetes-validations:
        - message: "metadata.name: Services and pods are named after it, so it must start with a letter and have at most 63 lower-case letters, digits and '-'"
          optionalOldSelf: true
          rule: oldSelf.hasValue() || self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')
    served: true
    storage: true
    subresources:
      status: {}
