apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: valkey.template-reconciler.dev
  version: v1alpha1
  kind: Valkey
  plural: valkeys
  description: A Valkey primary with replicas, and a Sentinel beside each.
  name:
    # A pod's revision label is 11 characters longer.
    maxLength: 52
    pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
owns:
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
uses: [exec, restart]
libraries: {steps: "bundled:steps"}
protect:
  - {kind: StatefulSet, paths: [spec.replicas, spec.selector, spec.updateStrategy, spec.podManagementPolicy]}
  - {kind: Service, paths: [spec.selector, spec.publishNotReadyAddresses]}
requests:
  switchover:
    description: Makes another pod the primary.
    parameters:
      to: {type: string, description: The pod's name.}
      force: {type: boolean, description: "Where there is no primary, promotes the pod. What only other pods have is lost."}
    required: [to]
    timeout: 10m
scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
printerColumns:
  - {name: Primary, type: string, jsonPath: .status.primary}
  - {name: Pods, type: integer, jsonPath: .status.readyReplicas}

schema:
  type: object
  x-kubernetes-validations:
    - rule: self.config.min__dash__replicas__dash__to__dash__write < self.replicas
      fieldPath: .replicas
      message: No write would be accepted. Set more replicas than config.min-replicas-to-write.
  properties:
    replicas:
      description: The number of pods, with the primary. Automatic failover needs 3.
      type: integer
      minimum: 1
      maximum: 9
      default: 3
    image:
      description: Valkey 9 or later, with busybox.
      type: string
      minLength: 1
      default: docker.io/valkey/valkey:9.0.3-alpine
    resources:
      description: Requests and limits of the server.
      $ref: ResourceRequirements
      default: {}
    storage:
      description: Each pod's volume.
      type: object
      default: {}
      properties:
        size: {type: string, pattern: '^[1-9][0-9]*[MGT]i?$', default: 1Gi, description: It can only grow.}
        className: {type: string, description: The storage class. Without it the cluster's default is used.}
    downAfterSeconds:
      description: How long the primary may be silent before Sentinel replaces it. A change restarts the pods.
      type: integer
      minimum: 2
      maximum: 3600
      default: 10
    # Each has a default, so that a setting which is taken out of the spec goes back to it without a restart.
    config:
      description: Settings by their names in valkey.conf. They are reloaded live, unless they say otherwise.
      type: object
      default: {}
      properties:
        maxmemory:
          description: The most memory for data, as a Kubernetes quantity. 0 is no limit.
          x-kubernetes-int-or-string: true
          pattern: '^(0|[1-9][0-9]{0,14}|[1-9][0-9]{0,5}[MGT]i?)$'
          minimum: 0
          default: 0
        maxmemory-policy:
          description: Which keys go when maxmemory is reached.
          type: string
          enum: [noeviction, allkeys-lru, allkeys-lfu, allkeys-random, volatile-lru, volatile-lfu, volatile-random, volatile-ttl]
          default: noeviction
        appendfsync: {type: string, enum: [always, everysec, "no"], default: everysec, description: When writes reach the disk.}
        min-replicas-to-write: {type: integer, minimum: 0, default: 0, description: The primary refuses writes with fewer replicas.}
        min-replicas-max-lag: {type: integer, minimum: 1, maximum: 3600, default: 10, description: Seconds after which a silent replica does not count.}
        repl-backlog-size: {type: integer, minimum: 16384, default: 10485760, description: Bytes that a replica may miss without a full copy.}
        maxclients: {type: integer, minimum: 100, maximum: 1000000, default: 10000, description: The most connections.}
        timeout: {type: integer, minimum: 0, maximum: 2147483647, default: 0, description: Seconds after which an idle client is dropped. 0 is never.}
        notify-keyspace-events:
          description: Which changes are published.
          type: string
          pattern: '^([AKE]*|[g$lshzxetKE]*)$'
          default: ""
        loglevel: {type: string, enum: [debug, verbose, notice, warning], default: notice, description: How much the server logs.}
        databases: {type: integer, minimum: 1, maximum: 65536, default: 16, description: The number of databases. A change restarts the pods.}
        io-threads: {type: integer, minimum: 1, maximum: 128, default: 1, description: Threads for the network. A change restarts the pods.}
        tcp-backlog: {type: integer, minimum: 1, maximum: 65535, default: 511, description: Connections that may wait. A change restarts the pods.}

statusSchema:
  type: object
  properties:
    primary: {type: string, description: The pod that the Service leads to.}
    endpoint: {type: string, description: The host and port of the primary's Service.}
    replicas: {type: integer, description: The number of pods.}
    readyReplicas: {type: integer, description: The number of pods that are ready.}
