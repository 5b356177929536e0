apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: etcd.template-reconciler.dev
  version: v1alpha1
  kind: EtcdCluster
  plural: etcdclusters
  shortNames: [etcd]
  description: An etcd cluster with a persistent volume for each member. Deleting it keeps the volumes.
  name:
    # A StatefulSet with a longer name cannot label its pods, and a Service's name has no dots.
    maxLength: 52
    pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
driver: etcd
owns:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
observes:
  - {apiVersion: v1, kind: Pod, verbs: [delete]}
  - {apiVersion: v1, kind: PersistentVolumeClaim, verbs: [create, patch]}

protect:
  - kind: StatefulSet
    paths:
      - spec.replicas
      - spec.ordinals
      - spec.selector
      - spec.serviceName
      - spec.podManagementPolicy
      - spec.updateStrategy
      - spec.template.metadata.labels["app.kubernetes.io/component"]
      # The version.
      - spec.template.metadata.labels["app.kubernetes.io/version"]
      - spec.template.spec.containers[name=etcd].image
      # The data volume.
      - spec.volumeClaimTemplates
      - spec.persistentVolumeClaimRetentionPolicy
      - spec.template.spec.volumes[name=etcd-data]
      - spec.template.spec.containers[name=etcd].volumeMounts[name=etcd-data]
      - spec.template.spec.containers[name=etcd].volumeMounts[mountPath=*lib/*etcd*]
      # Each member's identity. Other flags go in etcdOptions.
      - spec.template.spec.containers[name=etcd].command
      - spec.template.spec.containers[name=etcd].args
      - spec.template.spec.containers[name=etcd].env[name=POD_NAME]
      - spec.template.spec.containers[name=etcd].env[name=ETCD_*]
      - spec.template.spec.containers[name=etcd].envFrom
      - spec.template.spec.containers[name=etcd].ports
      - spec.template.spec.enableServiceLinks
      # The gate.
      - spec.template.spec.initContainers[name=gate].image
      - spec.template.spec.initContainers[name=gate].command
      - spec.template.spec.initContainers[name=gate].args
      - spec.template.spec.initContainers[name=gate].env
      - spec.template.spec.initContainers[name=gate].volumeMounts
      - spec.template.spec.initContainers[name=gate].restartPolicy
  - kind: ConfigMap
    paths: [data, immutable]
  - kind: Service
    paths: [spec.selector]
  # The members find each other through this one.
  - kind: Service
    name: '{name}'
    paths: [spec.type, spec.clusterIP, spec.publishNotReadyAddresses]

schema:
  type: object
  required: [size, version]
  x-kubernetes-validations:
    - rule: '!has(self.tls)'
      fieldPath: .tls
      message: TLS is not supported, and the traffic would be plain. Remove tls.
  properties:
    size:
      description: The number of members. 3 survives the loss of one, and 5 of two. It cannot change later.
      type: integer
      minimum: 1
      maximum: 9
    version:
      description: The version of etcd, 3.4 to 3.7, with or without a leading v. It cannot change once the cluster has formed.
      type: string
      maxLength: 40
      pattern: '^v?3\.[4-7]\.[0-9]+(-[0-9A-Za-z.-]*[0-9A-Za-z])?$'
      example: v3.5.16
    imageRegistry:
      description: The whole name of the etcd image, without a tag.
      type: string
      default: gcr.io/etcd-development/etcd
      pattern: '^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$'
      example: registry.example.com:5000/etcd
    etcdOptions:
      description: >-
        Flags for etcd, such as --quota-backend-bytes=4294967296. One replaces the default of the same name.
        Those that set a member's identity, its URLs or its data folder are refused.
      type: array
      maxItems: 64
      default: []
      items:
        type: string
        maxLength: 1024
        pattern: '^--?[a-z][a-z0-9-]*([= ].*)?$'
        example: --log-level=warn
        x-kubernetes-validations:
          - rule: >-
              !self.matches('^--?(name|data-dir|wal-dir|config-file|force-new-cluster|enable-grpc-gateway|(listen|discovery|proxy|initial-cluster)[a-z-]*|[a-z-]*advertise-[a-z-]*)([= ]|$)')
            message: The reconciler sets each member's identity, URLs and data folder. Remove this flag.
    storageSpec:
      description: Each member's volume. It cannot change later.
      type: object
      default: {}
      x-kubernetes-validations:
        - rule: '!has(self.pvcName) || self.pvcName == ""'
          fieldPath: .pvcName
          message: Members that share one volume are lost together. Remove pvcName, and each gets its own.
      properties:
        volumeSizeRequest:
          description: The size of the volume. etcd's default quota is 2Gi, and defragmenting needs as much again.
          <<: &quantity
            x-kubernetes-int-or-string: true
            pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$'
          example: 8Gi
          default: 8Gi
        volumeSizeLimit:
          description: The most that the volume may take, for storage that has such limits.
          <<: *quantity
          example: 16Gi
        storageClassName:
          description: The storage class. Without it, the cluster's default.
          type: string
        accessModes:
          description: The access mode of the volume.
          type: string
          enum: [ReadWriteOnce, ReadWriteOncePod, ReadWriteMany]
          default: ReadWriteOnce
        pvcName:
          description: Refused, because members that share one volume are lost together.
          type: string
    podTemplate:
      description: Additions to the members' pods.
      type: object
      default: {}
      properties:
        metadata:
          description: Labels and annotations for the pods.
          type: object
          default: {}
          properties:
            labels:
              description: Further labels. They do not replace those that select the members.
              type: object
              additionalProperties: {type: string}
            annotations:
              description: Annotations for the pods.
              type: object
              additionalProperties: {type: string}
        spec:
          description: Where the pods run. They are spread over nodes and zones where that is possible.
          type: object
          default: {}
          properties:
            affinity:
              description: The pods' affinity. It replaces the default, which prefers a node for each member.
              $ref: Affinity
            nodeSelector:
              description: The labels that a node must have.
              type: object
              additionalProperties: {type: string}
            tolerations:
              description: The taints that the pods tolerate.
              type: array
              items: {$ref: Toleration}
    tls:
      description: Refused unless null. TLS is not supported.
      type: object
      x-kubernetes-preserve-unknown-fields: true

statusSchema:
  type: object
  properties:
    endpoint: {type: string, description: The URL for clients in the Kubernetes cluster.}
    bootstrapped: {type: boolean, description: Whether the cluster has formed. It is never bootstrapped again.}
    clusterID: {type: string, description: "etcd's ID of the cluster, in hex."}
    currentVersion: {type: string, description: The version that the cluster runs.}
    currentReplicas: {type: integer, description: The number of pods.}
    readyReplicas: {type: integer, description: The number of pods that are ready.}
    memberCount: {type: integer, description: The number of members in etcd's own list.}
    leaderID: {type: string, description: "The leader's member ID, in hex. Left out while there is none."}
    members:
      description: etcd's own list of members, as last seen.
      type: array
      items:
        type: object
        properties:
          id: {type: string, description: "The member's ID, in hex."}
          name: {type: string, description: The name of the member and of its pod.}
          version: {type: string, description: The version that the member reports.}
          isHealthy: {type: boolean, description: Whether it answers and has a leader.}
          isLearner: {type: boolean, description: Whether it is still without a vote.}
          isLeader: {type: boolean, description: Whether it leads.}

printerColumns:
  - {name: Size, type: integer, jsonPath: .spec.size}
  - {name: Healthy, type: integer, jsonPath: .status.readyReplicas}
  - {name: Version, type: string, jsonPath: .status.currentVersion}
  - {name: Endpoint, type: string, jsonPath: .status.endpoint, priority: 1}
