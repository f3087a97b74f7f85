# Written by `cargo xtask codegen`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: forebay
  name: databackups.data.fluid.io
spec:
  group: data.fluid.io
  names:
    categories:
    - fluid
    kind: DataBackup
    plural: databackups
    shortNames:
    - backup
    singular: databackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dataset
      name: Dataset
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.infos.BackupLocationPath
      name: Path
      type: string
    - jsonPath: .status.infos.BackupLocationNodeName
      name: NodeName
      type: string
    - jsonPath: .status.duration
      name: Duration
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 10
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Saves a Dataset's metadata, so that a new Dataset need not list its sources
          again.
        properties:
          spec:
            description: Whose metadata to save, where, and when.
            properties:
              backupPath:
                description: "The directory to write to: pvc://NAME/PATH, or local:///PATH on a node."
                type: string
              dataset:
                description: The name of a Dataset in this namespace.
                type: string
              policy:
                default: Once
                description: Once, or Cron to run on a schedule. OnEvent is not supported.
                enum:
                - Once
                - Cron
                - OnEvent
                type: string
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
              runAs:
                description: The owner of the backup's files; the runtime's runAs if unset, or else root.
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
              schedule:
                description: When a Cron backup runs, written as for a CronJob.
                type: string
              ttlSecondsAfterFinished:
                description: Deletes a Once backup this many seconds after it has completed or failed.
                format: int32
                type: integer
            type: object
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
        title: DataBackup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
