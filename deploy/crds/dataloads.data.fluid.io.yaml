# Written by `cargo xtask codegen`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: forebay
  name: dataloads.data.fluid.io
spec:
  group: data.fluid.io
  names:
    categories:
    - fluid
    kind: DataLoad
    plural: dataloads
    shortNames:
    - load
    singular: dataload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dataset.name
      name: Dataset
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.duration
      name: Duration
      type: string
    - jsonPath: .status.progress.summary
      name: Loaded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 10
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Fills a Dataset's cache ahead of its readers, once or on a schedule.
        properties:
          spec:
            description: What to load, when, and from which nodes.
            properties:
              affinity:
                description: More rules for where the loader pods run.
                properties:
                  nodeAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            preference:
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
                            weight:
                              format: int32
                              type: integer
                          required:
                          - preference
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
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
                  podAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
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
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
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
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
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
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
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
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                    type: object
                  podAntiAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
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
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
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
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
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
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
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
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                    type: object
                type: object
              dataset:
                description: The Dataset whose cache is filled.
                properties:
                  name:
                    description: The Dataset's name.
                    type: string
                  namespace:
                    description: Empty, or the DataLoad's own namespace.
                    type: string
                required:
                - name
                type: object
              loadMetadata:
                description: >-
                  Has the engine list the sources afresh first, so that new and changed files are
                  loaded too.
                type: boolean
              nodeSelector:
                additionalProperties:
                  type: string
                description: >-
                  Labels that the loader pods' nodes must have. Where each node has its own
                  cache, this picks the nodes to warm.
                type: object
              options:
                additionalProperties:
                  type: string
                description: >-
                  Settings of the engine's loader. One that it does not know is named in the
                  condition FieldsIgnored.
                type: object
              podMetadata:
                description: Labels and annotations for the loader pods.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add. Forebay's own labels win.
                    type: object
                type: object
              policy:
                default: Once
                description: Once, or Cron to load on a schedule. No engine loads OnEvent.
                enum:
                - Once
                - Cron
                - OnEvent
                type: string
              resources:
                description: The CPU and memory of each loader pod.
                properties:
                  claims:
                    items:
                      properties:
                        name:
                          type: string
                        request:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              runAfter:
                description: >-
                  Another data operation that must complete first. If that one fails, so does
                  this.
                properties:
                  affinityStrategy:
                    description: Keeps the pods near the nodes that an earlier operation ran on.
                    properties:
                      dependOn:
                        description: The operation to be near; that of runAfter if unset. It must complete first too.
                        properties:
                          apiVersion:
                            description: "Not read: the kind and the name find the operation."
                            type: string
                          kind:
                            description: Its kind.
                            enum:
                            - DataLoad
                            - DataBackup
                            - DataMigrate
                            - DataProcess
                            type: string
                          name:
                            description: Its name.
                            type: string
                          namespace:
                            description: Its namespace; this operation's if empty.
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      policy:
                        description: Require, Prefer, or empty for anywhere.
                        type: string
                      prefers:
                        description: "With Prefer: node labels that should have the same values; the host name if empty."
                        items:
                          description: A node label that should match.
                          properties:
                            name:
                              description: The label's key.
                              type: string
                            weight:
                              description: How much a match counts, from 1 to 100.
                              format: int32
                              type: integer
                          required:
                          - name
                          - weight
                          type: object
                        type: array
                      requires:
                        description: "With Require: node labels that must have the same values; the host name if empty."
                        items:
                          description: A node label that must match.
                          properties:
                            name:
                              description: The label's key.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                  apiVersion:
                    description: "Not read: the kind and the name find the operation."
                    type: string
                  kind:
                    description: Its kind.
                    enum:
                    - DataLoad
                    - DataBackup
                    - DataMigrate
                    - DataProcess
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace; this operation's if empty.
                    type: string
                required:
                - kind
                - name
                type: object
              schedule:
                description: When a Cron load runs, written as for a CronJob.
                type: string
              schedulerName:
                description: The scheduler of the loader pods.
                type: string
              target:
                description: The files and folders to load; the whole Dataset if empty.
                items:
                  description: A file or folder to load.
                  properties:
                    path:
                      description: >-
                        Its absolute path in the Dataset's volume. It is taken as written, with no
                        wildcards.
                      maxLength: 4096
                      type: string
                    replicas:
                      description: >-
                        How many workers get a copy, or how many nodes where each has its own cache; 1
                        if unset.
                      format: int32
                      maximum: 256.0
                      minimum: 0.0
                      type: integer
                  required:
                  - path
                  type: object
                maxItems: 1000
                type: array
              tolerations:
                description: Tolerations of the loader pods.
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
              ttlSecondsAfterFinished:
                description: Deletes a Once load this many seconds after it has completed or failed.
                format: int32
                type: integer
            type: object
            x-kubernetes-validations:
            - message: "dataset.name: name the Dataset to load"
              optionalOldSelf: true
              rule: >-
                (oldSelf.hasValue() && oldSelf.value() == self) || (has(self.dataset) &&
                self.dataset.name != '')
            - message: "schedule: a Cron load needs one, such as \"0 3 * * *\""
              optionalOldSelf: true
              rule: >-
                (oldSelf.hasValue() && oldSelf.value() == self) || (!has(self.policy) ||
                self.policy != 'Cron' || (has(self.schedule) && self.schedule != ''))
          status:
            description: The state of an operation. For a Cron operation, that of its latest run.
            properties:
              conditions:
                default: []
                description: >-
                  Ready is true once it is complete, and otherwise says why not. Complete or
                  Failed appears at the end.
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
              duration:
                default: ""
                description: How long the Job took, such as 1m5s.
                type: string
              infos:
                additionalProperties:
                  type: string
                description: Details of the result, such as where a backup is.
                type: object
              job:
                description: The Job that the phase is about.
                type: string
              lastScheduleTime:
                description: When a Cron operation last started.
                format: date-time
                type: string
              lastSuccessfulTime:
                description: When a Cron operation last completed.
                format: date-time
                type: string
              nodeAffinity:
                description: >-
                  The labels of the nodes that a complete operation ran on, for those that run
                  after it.
                properties:
                  preferredDuringSchedulingIgnoredDuringExecution:
                    items:
                      properties:
                        preference:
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
                        weight:
                          format: int32
                          type: integer
                      required:
                      - preference
                      - weight
                      type: object
                    type: array
                  requiredDuringSchedulingIgnoredDuringExecution:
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                default: ""
                description: Pending, Executing, Complete or Failed.
                type: string
              progress:
                description: How much is done, once the total is known.
                properties:
                  bytesDone:
                    description: The bytes that are done.
                    format: int64
                    type: integer
                  bytesTotal:
                    description: The bytes in all.
                    format: int64
                    type: integer
                  filesDone:
                    description: >-
                      The files that are done, if the engine reports them. For a DataProcess, its own
                      units of work.
                    format: int64
                    type: integer
                  filesTotal:
                    description: The files in all.
                    format: int64
                    type: integer
                  summary:
                    description: The progress as text, such as 1.50GiB of 6.00GiB.
                    type: string
                required:
                - bytesDone
                - bytesTotal
                - filesTotal
                type: object
              revision:
                description: >-
                  A hash of the spec that the phase is about. An edit that changes it starts the
                  operation over.
                type: string
              waitingFor:
                description: Whether the operation still waits for its predecessor.
                properties:
                  nodeAffinity:
                    description: Where the operation of affinityStrategy ran, kept in case it is deleted.
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            preference:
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
                            weight:
                              format: int32
                              type: integer
                          required:
                          - preference
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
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
                  operationComplete:
                    description: True until the operation of runAfter has completed.
                    type: boolean
                  revision:
                    description: A hash of the runAfter that was waited for.
                    type: string
                type: object
            type: object
        title: DataLoad
        type: object
    served: true
    storage: true
    subresources:
      status: {}
