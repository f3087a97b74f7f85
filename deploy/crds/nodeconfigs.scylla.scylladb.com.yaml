# Written by `cargo xtask codegen`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: forebay
  name: nodeconfigs.scylla.scylladb.com
spec:
  group: scylla.scylladb.com
  names:
    kind: NodeConfig
    plural: nodeconfigs
    singular: nodeconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Prepares the disks and kernel settings of a group of nodes.
        properties:
          spec:
            description: Which nodes to prepare, and how.
            properties:
              disableOptimizations:
                description: Accepted for compatibility. Forebay never runs ScyllaDB's tuning.
                type: boolean
              localDiskSetup:
                description: The disks to prepare on each of them.
                properties:
                  filesystems:
                    description: Filesystems to make on blank devices.
                    items:
                      description: A filesystem, made only if its device is blank.
                      properties:
                        device:
                          description: A path in /dev, or the name of a loop device or an array.
                          type: string
                        flags:
                          description: More arguments for mkfs, one an item.
                          items:
                            type: string
                          type: array
                        type:
                          description: xfs or ext4.
                          type: string
                        wipe:
                          description: >-
                            Also formats a device that holds data with no known signature, and destroys
                            that data.
                          type: boolean
                      type: object
                    type: array
                  loopDevices:
                    description: Files to use as disks.
                    items:
                      description: A sparse file that serves as a disk.
                      properties:
                        imagePath:
                          description: >-
                            The file on the node. Its folder must exist. The file is never resized or
                            deleted.
                          type: string
                        name:
                          description: The device appears as /dev/loops/NAME.
                          type: string
                        size:
                          description: The size of the file.
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                      type: object
                    type: array
                  mounts:
                    description: Where to mount them.
                    items:
                      description: A mount that comes back after a reboot.
                      properties:
                        device:
                          description: A path in /dev, or the name of a loop device or an array.
                          type: string
                        fsType:
                          description: xfs or ext4. If it is given, a device with the other one is refused.
                          type: string
                        mountPoint:
                          description: The folder on the node. It is made if it is missing, and must hold no files.
                          type: string
                        unsupportedOptions:
                          description: Mount options, such as noatime.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  raids:
                    description: Arrays to make of blank disks.
                    items:
                      description: Several disks that serve as one.
                      properties:
                        RAID0:
                          description: The settings of a RAID0 array.
                          properties:
                            devices:
                              description: Its disks.
                              properties:
                                modelRegex:
                                  description: A regular expression for the disk's model.
                                  type: string
                                nameRegex:
                                  description: A regular expression for the disk's path in /dev.
                                  type: string
                              type: object
                          type: object
                        name:
                          description: The array appears as /dev/md/NAME.
                          type: string
                        type:
                          description: Only RAID0 is known.
                          type: string
                        wipe:
                          description: Also takes disks that hold data with no known signature, and destroys that data.
                          type: boolean
                      type: object
                    type: array
                type: object
              placement:
                description: The nodes to prepare. It must be given; an empty nodeSelector means all of them.
                properties:
                  affinity:
                    description: Further rules for choosing nodes.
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
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  tolerations:
                    description: Taints that do not rule a node out.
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
                required:
                - nodeSelector
                type: object
              sysctls:
                description: Kernel settings to keep in force on each of them.
                items:
                  description: One kernel setting.
                  properties:
                    name:
                      description: Such as vm.swappiness.
                      type: string
                    value:
                      description: One line of text.
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
            type: object
          status:
            description: How far the nodes have come.
            properties:
              conditions:
                description: Ready, Reconciled, Available, Progressing and Degraded.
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
                  type: object
                type: array
              nodeStatuses:
                description: One row for each node that has an agent, by name.
                items:
                  description: How far one node has come.
                  properties:
                    message:
                      description: Why it failed.
                      type: string
                    name:
                      description: The node.
                      type: string
                    state:
                      description: Ready, Pending or Failed.
                      type: string
                    step:
                      description: "The first step that failed: Agent, LoopDevice, RAID, Filesystem, Mount or Sysctl."
                      type: string
                    tunedContainers:
                      description: Never set by Forebay, which does not run ScyllaDB's tuning.
                      items:
                        type: string
                      type: array
                    tunedNode:
                      description: Never set by Forebay, which does not run ScyllaDB's tuning.
                      type: boolean
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that was last looked at.
                format: int64
                type: integer
            type: object
        title: NodeConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
