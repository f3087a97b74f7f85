# Written by `cargo xtask codegen`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: forebay
  name: cacheruntimes.data.fluid.io
spec:
  group: data.fluid.io
  names:
    categories:
    - fluid
    kind: CacheRuntime
    plural: cacheruntimes
    singular: cacheruntime
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runtimeClassName
      name: Class
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.master.phase
      name: Master Phase
      type: string
    - jsonPath: .status.worker.phase
      name: Worker Phase
      type: string
    - jsonPath: .status.client.phase
      name: Client Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Serves the Dataset of the same name with the engine that a CacheRuntimeClass
          describes.
        properties:
          spec:
            description: Which class of engine serves the Dataset, and at what size.
            properties:
              client:
                description: Settings of the clients, over those of the class.
                properties:
                  args:
                    description: The first container's arguments, in place of the class's.
                    items:
                      type: string
                    type: array
                  cleanPolicy:
                    default: OnRuntimeDeleted
                    description: When a client leaves a node that has no more readers.
                    enum:
                    - OnRuntimeDeleted
                    - OnDemand
                    type: string
                  disabled:
                    description: Runs none, as if the class had no such component.
                    type: boolean
                  env:
                    description: More variables for the first container.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            fileKeyRef:
                              properties:
                                key:
                                  type: string
                                optional:
                                  type: boolean
                                path:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: >-
                      Limits the nodes that the pods run on. That of clients is fixed once the volume
                      exists.
                    type: object
                  options:
                    additionalProperties:
                      type: string
                    description: Its options in runtime.json, over those of the class and of spec.options.
                    type: object
                  podMetadata:
                    description: Labels and annotations for the pods.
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
                  resources:
                    description: The first container's CPU and memory, in place of the class's.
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
                  runtimeVersion:
                    description: The first container's image.
                    properties:
                      image:
                        description: The image, without a tag.
                        type: string
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageTag:
                        description: Its tag.
                        type: string
                    type: object
                  tieredStore:
                    description: The cache of each.
                    properties:
                      levels:
                        description: The storage to use, fastest first.
                        items:
                          description: "One kind of cache storage: exactly one of processMemory, emptyDir and hostPath."
                          properties:
                            emptyDir:
                              description: A volume that goes with the pod.
                              properties:
                                medium:
                                  description: Memory, or empty for the node's disk.
                                  type: string
                                quota:
                                  description: Its size. The kubelet evicts a pod that writes more.
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - quota
                              type: object
                            high:
                              description: The share of the quota at which eviction starts, such as 0.95.
                              type: string
                            hostPath:
                              description: Folders on the node, which outlive the pod.
                              properties:
                                paths:
                                  description: Absolute paths. The runtime gets a folder of its own in each.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                quotas:
                                  description: The space to use in each path.
                                  items:
                                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  minItems: 1
                                  type: array
                                type:
                                  description: Accepted for compatibility. The runtime's folder is always created.
                                  type: string
                              required:
                              - paths
                              - quotas
                              type: object
                            low:
                              description: The share of the quota at which eviction stops, such as 0.7.
                              type: string
                            processMemory:
                              description: Memory, at /dev/shm.
                              properties:
                                quota:
                                  description: >-
                                    Its size. It is added to the container's memory request and limit, if they are
                                    set.
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - quota
                              type: object
                          type: object
                        maxItems: 16
                        type: array
                    type: object
                  tolerations:
                    description: More taints that the pods put up with. Clients put up with all.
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
                  volumeMounts:
                    description: >-
                      Where the first container mounts entries of spec.volumes, or the class's
                      volumes.
                    items:
                      properties:
                        mountPath:
                          type: string
                        mountPropagation:
                          type: string
                        name:
                          type: string
                        readOnly:
                          type: boolean
                        recursiveReadOnly:
                          type: string
                        subPath:
                          type: string
                        subPathExpr:
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    type: array
                type: object
              imagePullSecrets:
                description: More Secrets for pulling images.
                items:
                  properties:
                    name:
                      type: string
                  type: object
                type: array
              master:
                description: Settings of the masters, over those of the class.
                properties:
                  args:
                    description: The first container's arguments, in place of the class's.
                    items:
                      type: string
                    type: array
                  disabled:
                    description: Runs none, as if the class had no such component.
                    type: boolean
                  env:
                    description: More variables for the first container.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            fileKeyRef:
                              properties:
                                key:
                                  type: string
                                optional:
                                  type: boolean
                                path:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: >-
                      Limits the nodes that the pods run on. That of clients is fixed once the volume
                      exists.
                    type: object
                  options:
                    additionalProperties:
                      type: string
                    description: Its options in runtime.json, over those of the class and of spec.options.
                    type: object
                  podMetadata:
                    description: Labels and annotations for the pods.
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
                  replicas:
                    default: 1
                    description: How many to run.
                    format: int32
                    minimum: 0.0
                    type: integer
                  resources:
                    description: The first container's CPU and memory, in place of the class's.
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
                  runtimeVersion:
                    description: The first container's image.
                    properties:
                      image:
                        description: The image, without a tag.
                        type: string
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageTag:
                        description: Its tag.
                        type: string
                    type: object
                  tolerations:
                    description: More taints that the pods put up with. Clients put up with all.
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
                  volumeMounts:
                    description: >-
                      Where the first container mounts entries of spec.volumes, or the class's
                      volumes.
                    items:
                      properties:
                        mountPath:
                          type: string
                        mountPropagation:
                          type: string
                        name:
                          type: string
                        readOnly:
                          type: boolean
                        recursiveReadOnly:
                          type: string
                        subPath:
                          type: string
                        subPathExpr:
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    type: array
                type: object
              options:
                additionalProperties:
                  type: string
                description: Options for every component in runtime.json, over those of the class.
                type: object
              podMetadata:
                description: Labels and annotations for all pods.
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
              runtimeClassName:
                description: The CacheRuntimeClass to use.
                type: string
              serviceAccountName:
                description: >-
                  The service account of all pods, for a cloud's workload identity. The class's
                  if it is unset.
                type: string
              volumes:
                description: Volumes that the components' volumeMounts can name.
                items:
                  properties:
                    awsElasticBlockStore:
                      properties:
                        fsType:
                          type: string
                        partition:
                          format: int32
                          type: integer
                        readOnly:
                          type: boolean
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    azureDisk:
                      properties:
                        cachingMode:
                          type: string
                        diskName:
                          type: string
                        diskURI:
                          type: string
                        fsType:
                          type: string
                        kind:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - diskName
                      - diskURI
                      type: object
                    azureFile:
                      properties:
                        readOnly:
                          type: boolean
                        secretName:
                          type: string
                        shareName:
                          type: string
                      required:
                      - secretName
                      - shareName
                      type: object
                    cephfs:
                      properties:
                        monitors:
                          items:
                            type: string
                          type: array
                        path:
                          type: string
                        readOnly:
                          type: boolean
                        secretFile:
                          type: string
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        user:
                          type: string
                      required:
                      - monitors
                      type: object
                    cinder:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    configMap:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          type: array
                        name:
                          type: string
                        optional:
                          type: boolean
                      type: object
                    csi:
                      properties:
                        driver:
                          type: string
                        fsType:
                          type: string
                        nodePublishSecretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        readOnly:
                          type: boolean
                        volumeAttributes:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - driver
                      type: object
                    downwardAPI:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        items:
                          items:
                            properties:
                              fieldRef:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldPath:
                                    type: string
                                required:
                                - fieldPath
                                type: object
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                              resourceFieldRef:
                                properties:
                                  containerName:
                                    type: string
                                  divisor:
                                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    type: string
                                required:
                                - resource
                                type: object
                            required:
                            - path
                            type: object
                          type: array
                      type: object
                    emptyDir:
                      properties:
                        medium:
                          type: string
                        sizeLimit:
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                      type: object
                    ephemeral:
                      properties:
                        volumeClaimTemplate:
                          properties:
                            metadata:
                              properties:
                                annotations:
                                  additionalProperties:
                                    type: string
                                  type: object
                                creationTimestamp:
                                  format: date-time
                                  type: string
                                deletionGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                deletionTimestamp:
                                  format: date-time
                                  type: string
                                finalizers:
                                  items:
                                    type: string
                                  type: array
                                generateName:
                                  type: string
                                generation:
                                  format: int64
                                  type: integer
                                labels:
                                  additionalProperties:
                                    type: string
                                  type: object
                                managedFields:
                                  items:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldsType:
                                        type: string
                                      fieldsV1:
                                        type: object
                                      manager:
                                        type: string
                                      operation:
                                        type: string
                                      subresource:
                                        type: string
                                      time:
                                        format: date-time
                                        type: string
                                    type: object
                                  type: array
                                name:
                                  type: string
                                namespace:
                                  type: string
                                ownerReferences:
                                  items:
                                    properties:
                                      apiVersion:
                                        type: string
                                      blockOwnerDeletion:
                                        type: boolean
                                      controller:
                                        type: boolean
                                      kind:
                                        type: string
                                      name:
                                        type: string
                                      uid:
                                        type: string
                                    required:
                                    - apiVersion
                                    - kind
                                    - uid
                                    type: object
                                  type: array
                                resourceVersion:
                                  type: string
                                selfLink:
                                  type: string
                                uid:
                                  type: string
                              type: object
                            spec:
                              properties:
                                accessModes:
                                  items:
                                    type: string
                                  type: array
                                dataSource:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                dataSourceRef:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                resources:
                                  properties:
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
                                selector:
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
                                storageClassName:
                                  type: string
                                volumeAttributesClassName:
                                  type: string
                                volumeMode:
                                  type: string
                                volumeName:
                                  type: string
                              type: object
                          required:
                          - spec
                          type: object
                      type: object
                    fc:
                      properties:
                        fsType:
                          type: string
                        lun:
                          format: int32
                          type: integer
                        readOnly:
                          type: boolean
                        targetWWNs:
                          items:
                            type: string
                          type: array
                        wwids:
                          items:
                            type: string
                          type: array
                      type: object
                    flexVolume:
                      properties:
                        driver:
                          type: string
                        fsType:
                          type: string
                        options:
                          additionalProperties:
                            type: string
                          type: object
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                      required:
                      - driver
                      type: object
                    flocker:
                      properties:
                        datasetName:
                          type: string
                        datasetUUID:
                          type: string
                      type: object
                    gcePersistentDisk:
                      properties:
                        fsType:
                          type: string
                        partition:
                          format: int32
                          type: integer
                        pdName:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - pdName
                      type: object
                    gitRepo:
                      properties:
                        directory:
                          type: string
                        repository:
                          type: string
                        revision:
                          type: string
                      required:
                      - repository
                      type: object
                    glusterfs:
                      properties:
                        endpoints:
                          type: string
                        path:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - endpoints
                      - path
                      type: object
                    hostPath:
                      properties:
                        path:
                          type: string
                        type:
                          type: string
                      required:
                      - path
                      type: object
                    image:
                      properties:
                        pullPolicy:
                          type: string
                        reference:
                          type: string
                      type: object
                    iscsi:
                      properties:
                        chapAuthDiscovery:
                          type: boolean
                        chapAuthSession:
                          type: boolean
                        fsType:
                          type: string
                        initiatorName:
                          type: string
                        iqn:
                          type: string
                        iscsiInterface:
                          type: string
                        lun:
                          format: int32
                          type: integer
                        portals:
                          items:
                            type: string
                          type: array
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        targetPortal:
                          type: string
                      required:
                      - iqn
                      - lun
                      - targetPortal
                      type: object
                    name:
                      type: string
                    nfs:
                      properties:
                        path:
                          type: string
                        readOnly:
                          type: boolean
                        server:
                          type: string
                      required:
                      - path
                      - server
                      type: object
                    persistentVolumeClaim:
                      properties:
                        claimName:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - claimName
                      type: object
                    photonPersistentDisk:
                      properties:
                        fsType:
                          type: string
                        pdID:
                          type: string
                      required:
                      - pdID
                      type: object
                    portworxVolume:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    projected:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        sources:
                          items:
                            properties:
                              clusterTrustBundle:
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
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  signerName:
                                    type: string
                                required:
                                - path
                                type: object
                              configMap:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              downwardAPI:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          required:
                                          - fieldPath
                                          type: object
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          required:
                                          - resource
                                          type: object
                                      required:
                                      - path
                                      type: object
                                    type: array
                                type: object
                              podCertificate:
                                properties:
                                  certificateChainPath:
                                    type: string
                                  credentialBundlePath:
                                    type: string
                                  keyPath:
                                    type: string
                                  keyType:
                                    type: string
                                  maxExpirationSeconds:
                                    format: int32
                                    type: integer
                                  signerName:
                                    type: string
                                required:
                                - keyType
                                - signerName
                                type: object
                              secret:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              serviceAccountToken:
                                properties:
                                  audience:
                                    type: string
                                  expirationSeconds:
                                    format: int64
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - path
                                type: object
                            type: object
                          type: array
                      type: object
                    quobyte:
                      properties:
                        group:
                          type: string
                        readOnly:
                          type: boolean
                        registry:
                          type: string
                        tenant:
                          type: string
                        user:
                          type: string
                        volume:
                          type: string
                      required:
                      - registry
                      - volume
                      type: object
                    rbd:
                      properties:
                        fsType:
                          type: string
                        image:
                          type: string
                        keyring:
                          type: string
                        monitors:
                          items:
                            type: string
                          type: array
                        pool:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        user:
                          type: string
                      required:
                      - image
                      - monitors
                      type: object
                    scaleIO:
                      properties:
                        fsType:
                          type: string
                        gateway:
                          type: string
                        protectionDomain:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        sslEnabled:
                          type: boolean
                        storageMode:
                          type: string
                        storagePool:
                          type: string
                        system:
                          type: string
                        volumeName:
                          type: string
                      required:
                      - gateway
                      - secretRef
                      - system
                      type: object
                    secret:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          type: array
                        optional:
                          type: boolean
                        secretName:
                          type: string
                      type: object
                    storageos:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              type: string
                          type: object
                        volumeName:
                          type: string
                        volumeNamespace:
                          type: string
                      type: object
                    vsphereVolume:
                      properties:
                        fsType:
                          type: string
                        storagePolicyID:
                          type: string
                        storagePolicyName:
                          type: string
                        volumePath:
                          type: string
                      required:
                      - volumePath
                      type: object
                  required:
                  - name
                  type: object
                type: array
              worker:
                description: Settings of the workers, over those of the class.
                properties:
                  args:
                    description: The first container's arguments, in place of the class's.
                    items:
                      type: string
                    type: array
                  disabled:
                    description: Runs none, as if the class had no such component.
                    type: boolean
                  env:
                    description: More variables for the first container.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            fileKeyRef:
                              properties:
                                key:
                                  type: string
                                optional:
                                  type: boolean
                                path:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: >-
                      Limits the nodes that the pods run on. That of clients is fixed once the volume
                      exists.
                    type: object
                  options:
                    additionalProperties:
                      type: string
                    description: Its options in runtime.json, over those of the class and of spec.options.
                    type: object
                  podMetadata:
                    description: Labels and annotations for the pods.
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
                  replicas:
                    default: 1
                    description: How many to run.
                    format: int32
                    minimum: 0.0
                    type: integer
                  resources:
                    description: The first container's CPU and memory, in place of the class's.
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
                  runtimeVersion:
                    description: The first container's image.
                    properties:
                      image:
                        description: The image, without a tag.
                        type: string
                      imagePullPolicy:
                        description: Always, IfNotPresent or Never.
                        type: string
                      imageTag:
                        description: Its tag.
                        type: string
                    type: object
                  tieredStore:
                    description: The cache of each.
                    properties:
                      levels:
                        description: The storage to use, fastest first.
                        items:
                          description: "One kind of cache storage: exactly one of processMemory, emptyDir and hostPath."
                          properties:
                            emptyDir:
                              description: A volume that goes with the pod.
                              properties:
                                medium:
                                  description: Memory, or empty for the node's disk.
                                  type: string
                                quota:
                                  description: Its size. The kubelet evicts a pod that writes more.
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - quota
                              type: object
                            high:
                              description: The share of the quota at which eviction starts, such as 0.95.
                              type: string
                            hostPath:
                              description: Folders on the node, which outlive the pod.
                              properties:
                                paths:
                                  description: Absolute paths. The runtime gets a folder of its own in each.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                quotas:
                                  description: The space to use in each path.
                                  items:
                                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  minItems: 1
                                  type: array
                                type:
                                  description: Accepted for compatibility. The runtime's folder is always created.
                                  type: string
                              required:
                              - paths
                              - quotas
                              type: object
                            low:
                              description: The share of the quota at which eviction stops, such as 0.7.
                              type: string
                            processMemory:
                              description: Memory, at /dev/shm.
                              properties:
                                quota:
                                  description: >-
                                    Its size. It is added to the container's memory request and limit, if they are
                                    set.
                                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - quota
                              type: object
                          type: object
                        maxItems: 16
                        type: array
                    type: object
                  tolerations:
                    description: More taints that the pods put up with. Clients put up with all.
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
                  volumeMounts:
                    description: >-
                      Where the first container mounts entries of spec.volumes, or the class's
                      volumes.
                    items:
                      properties:
                        mountPath:
                          type: string
                        mountPropagation:
                          type: string
                        name:
                          type: string
                        readOnly:
                          type: boolean
                        recursiveReadOnly:
                          type: string
                        subPath:
                          type: string
                        subPathExpr:
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    type: array
                type: object
            required:
            - runtimeClassName
            type: object
          status:
            description: What Forebay last saw of a runtime.
            properties:
              apiGateway:
                description: The engine's REST gateway, if it has one.
                properties:
                  endpoint:
                    description: Its host and port.
                    type: string
                type: object
              cacheAffinity:
                description: The nodes that the workers may run on.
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
              cachePerNode:
                description: True if the workers hold no data, and each node that reads caches for itself.
                type: boolean
              cacheStates:
                additionalProperties:
                  type: string
                description: >-
                  Cache statistics, such as cached and cacheCapacity. N/A where the engine has
                  none.
                type: object
              client:
                description: The pods of one component.
                properties:
                  availableReplicas:
                    description: How many are available.
                    format: int32
                    type: integer
                  currentReplicas:
                    description: How many exist.
                    format: int32
                    type: integer
                  desiredReplicas:
                    description: How many pods are wanted.
                    format: int32
                    type: integer
                  message:
                    description: The cause in words.
                    type: string
                  phase:
                    description: Ready, PartialReady or NotReady.
                    type: string
                  readyReplicas:
                    description: How many are ready.
                    format: int32
                    type: integer
                  reason:
                    description: A short, stable name for the cause, unless the phase is Ready.
                    type: string
                  unavailableReplicas:
                    description: How many are not.
                    format: int32
                    type: integer
                required:
                - phase
                type: object
              conditions:
                description: >-
                  Ready says whether the runtime serves its Dataset, and if not, why. The others
                  describe its parts.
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
              currentFuseNumberScheduled:
                description: How many of those nodes have one.
                format: int32
                type: integer
              currentMasterNumberScheduled:
                description: How many master pods exist.
                format: int32
                type: integer
              currentWorkerNumberScheduled:
                description: How many worker pods exist.
                format: int32
                type: integer
              desiredFuseNumberScheduled:
                description: How many nodes need a FUSE pod.
                format: int32
                type: integer
              desiredMasterNumberScheduled:
                description: How many masters are wanted.
                format: int32
                type: integer
              desiredWorkerNumberScheduled:
                description: How many workers are wanted.
                format: int32
                type: integer
              engine:
                description: What the engine's master last said. Empty for a runtime that has none.
                properties:
                  counted:
                    description: A hash of the sources that the totals below were counted for.
                    type: string
                  fileNum:
                    description: The number of files in all sources.
                    type: string
                  hadoopVersion:
                    description: The Hadoop version that the engine's HDFS client speaks.
                    type: string
                  mounts:
                    additionalProperties:
                      type: string
                    description: The paths that Forebay mounted, each with a hash of its settings.
                    type: object
                  revision:
                    description: >-
                      Stands for the mounts and the master that were last seen together. Empty while
                      they are not known to work.
                    type: string
                  ufsBytes:
                    description: The same in bytes.
                    format: int64
                    type: integer
                  ufsTotal:
                    description: The size of all sources, as the Dataset shows it.
                    type: string
                type: object
              fuseNumberAvailable:
                description: How many FUSE pods are available.
                format: int32
                type: integer
              fuseNumberReady:
                description: How many FUSE pods are ready.
                format: int32
                type: integer
              fuseNumberUnavailable:
                description: How many nodes need a FUSE pod and have no available one.
                format: int32
                type: integer
              fusePhase:
                description: Ready, PartialReady or NotReady, over the nodes that need a FUSE pod.
                type: string
              fuseReason:
                description: Why the FUSE pods are in their phase.
                type: string
              master:
                description: The pods of one component.
                properties:
                  availableReplicas:
                    description: How many are available.
                    format: int32
                    type: integer
                  currentReplicas:
                    description: How many exist.
                    format: int32
                    type: integer
                  desiredReplicas:
                    description: How many pods are wanted.
                    format: int32
                    type: integer
                  message:
                    description: The cause in words.
                    type: string
                  phase:
                    description: Ready, PartialReady or NotReady.
                    type: string
                  readyReplicas:
                    description: How many are ready.
                    format: int32
                    type: integer
                  reason:
                    description: A short, stable name for the cause, unless the phase is Ready.
                    type: string
                  unavailableReplicas:
                    description: How many are not.
                    format: int32
                    type: integer
                required:
                - phase
                type: object
              masterNumberReady:
                description: How many master pods are ready.
                format: int32
                type: integer
              masterPhase:
                description: Ready, PartialReady or NotReady; empty if there is no master.
                type: string
              masterReason:
                description: Why the masters are in their phase.
                type: string
              mountTime:
                description: When the sources were last mounted in the engine's master.
                format: date-time
                type: string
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
              selector:
                description: The label selector of the worker pods.
                type: string
              setupDuration:
                description: How long the runtime took from its creation to being ready.
                type: string
              valueFile:
                description: The ConfigMap that shows the settings in effect, or N/A.
                type: string
              worker:
                description: The pods of one component.
                properties:
                  availableReplicas:
                    description: How many are available.
                    format: int32
                    type: integer
                  currentReplicas:
                    description: How many exist.
                    format: int32
                    type: integer
                  desiredReplicas:
                    description: How many pods are wanted.
                    format: int32
                    type: integer
                  message:
                    description: The cause in words.
                    type: string
                  phase:
                    description: Ready, PartialReady or NotReady.
                    type: string
                  readyReplicas:
                    description: How many are ready.
                    format: int32
                    type: integer
                  reason:
                    description: A short, stable name for the cause, unless the phase is Ready.
                    type: string
                  unavailableReplicas:
                    description: How many are not.
                    format: int32
                    type: integer
                required:
                - phase
                type: object
              workerNumberAvailable:
                description: How many worker pods are available.
                format: int32
                type: integer
              workerNumberReady:
                description: How many worker pods are ready.
                format: int32
                type: integer
              workerNumberUnavailable:
                description: How many worker pods exist and are not available.
                format: int32
                type: integer
              workerPhase:
                description: Ready, PartialReady or NotReady; empty if there are no workers.
                type: string
              workerReason:
                description: Why the workers are in their phase.
                type: string
            type: object
        title: CacheRuntime
        type: object
        x-kubernetes-validations:
        - message: "metadata.name: Services and pods are named after it, so it must start with a letter and have at most 63 lower-case letters, digits and '-'"
          optionalOldSelf: true
          rule: oldSelf.hasValue() || self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')
    served: true
    storage: true
    subresources:
      status: {}
