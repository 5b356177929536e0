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
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
  - {apiVersion: batch/v1, kind: CronJob}
  - {apiVersion: batch/v1, kind: Job}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
  - {apiVersion: cert-manager.io/v1, kind: Certificate, plural: certificates}
  - {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, plural: podmonitors}
  - {apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, plural: prometheusrules}
observes:
  - {apiVersion: v1, kind: Pod, verbs: [delete]}
  - {apiVersion: v1, kind: PersistentVolumeClaim, verbs: [create, patch, delete]}
  - {apiVersion: v1, kind: Secret, verbs: [create, patch, delete]}
readiness:
  # The archiver has the condition Archived. Like a failed backup, its failure leaves the resource Ready.
  - {apiVersion: apps/v1, kind: Deployment, ready: "true"}
reads:
  root: {apiVersion: v1, kind: Secret, nameFrom: spec.auth.rootSecret, optional: true}
  # So that their values are hidden, should a Job's error repeat them.
  backupCredentials: {apiVersion: v1, kind: Secret, nameFrom: spec.backup.s3.credentialsSecret, optional: true}
  restoreCredentials: {apiVersion: v1, kind: Secret, nameFrom: spec.restore.s3.credentialsSecret, optional: true}

requests:
  backup:
    description: Stores a verified snapshot where spec.backup says.
    # Its Job is stopped after an hour.
    timeout: 70m
  restart:
    description: Gives the members new pods, one at a time, the leader last.
    parameters:
      member: &member
        description: The name of one member's pod. Without it, every member.
        type: string
        maxLength: 63
    timeout: 30m
  defragment:
    description: Gives the free space in the members' files back to their volumes, one at a time, the leader last.
    parameters:
      member: *member
  replace-member:
    description: Removes a member, deletes its claim, and lets it join again with a new one.
    parameters:
      member:
        <<: *member
        description: The name of the member's pod.
    required: [member]
  recover:
    description: Makes a new cluster from the newest data that is left, once quorum is lost for good. Writes can be lost.
    timeout: 6h
  retire-old-members:
    description: Removes the members that spec.join found, one at a time. Move the clients first. It cannot be undone.
  undo-join:
    description: Gives leadership back to the members that spec.join found, and removes this resource's, one at a time.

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
      # Whom it trusts, and what it presents.
      - spec.template.metadata.annotations["etcd.template-reconciler.dev/trusted-cas"]
      - spec.template.spec.volumes[name=etcd-tls]
      - spec.template.spec.containers[name=etcd].volumeMounts[name=etcd-tls]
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
    - rule: >-
        !has(self.tls) || !self.etcdOptions.exists(option,
        option.matches('^--?(peer-)?(client-)?(cert-file|key-file|trusted-ca-file|cert-auth|auto-tls|cert-allowed-[a-z]+)([= ]|$)'))
      fieldPath: .etcdOptions
      message: With tls, the reconciler sets the certificates and who is trusted. Remove those flags.
    - rule: '!has(self.restore) || has(self.restore.claim) || has(self.restore.s3) || has(self.backup)'
      fieldPath: .restore
      message: There is nowhere to restore from. Set claim or s3 here, or set spec.backup.
    - rule: '!has(self.restore) || !has(self.storageSpec.ephemeral) || !self.storageSpec.ephemeral'
      fieldPath: .restore
      message: A snapshot is restored to a claim. Remove storageSpec.ephemeral.
    - rule: has(self.tls) || !has(self.clientService) || !has(self.clientService.type) || self.clientService.type == 'ClusterIP'
      fieldPath: .clientService
      message: Without tls, whoever reaches this Service could read the data and passwords. Use ClusterIP, or a cluster with tls.
    - rule: "!has(self.advertiseClientURLs) || self.advertiseClientURLs.all(url, url.startsWith('https:') == has(self.tls))"
      fieldPath: .advertiseClientURLs
      message: Use https with tls, and http without.
    - rule: '!has(self.join) || has(self.backup)'
      fieldPath: .join
      message: A snapshot of the running cluster is taken first. Set spec.backup.
    - rule: '!has(self.join) || !has(self.restore)'
      fieldPath: .join
      message: The data comes either from a running cluster or from a snapshot. Remove join or restore.
    - rule: '!has(self.join) || !has(self.storageSpec.ephemeral) || !self.storageSpec.ephemeral'
      fieldPath: .join
      message: A join is recorded on the claims. Remove storageSpec.ephemeral.
    - rule: "!has(self.join) || self.join.endpoints.all(url, url.startsWith('https:') == has(self.tls))"
      fieldPath: .join
      message: Both sides need the same URL scheme. Set tls for https endpoints, and leave it out for http.
  properties:
    size:
      description: The number of members. 3 survives the loss of one, and 5 of two. 0 stops them all and keeps the data.
      type: integer
      minimum: 0
      maximum: 9
    version:
      description: The version of etcd, 3.4 to 3.7, with or without a leading v. Upgrade one minor version at a time.
      type: string
      maxLength: 40
      pattern: '^v?3\.[4-7]\.[0-9]+(-[0-9A-Za-z.-]*[0-9A-Za-z])?$'
      example: v3.6.14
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
    clientService:
      description: The Service N-client, through which clients reach the members.
      type: object
      x-kubernetes-validations:
        - rule: "!has(self.loadBalancerSourceRanges) || (has(self.type) && self.type == 'LoadBalancer')"
          fieldPath: .loadBalancerSourceRanges
          message: Only a load balancer has source ranges. Set type to LoadBalancer, or remove them.
      properties:
        type: {type: string, enum: [ClusterIP, NodePort, LoadBalancer], description: "Without it, ClusterIP. The others need tls."}
        annotations:
          description: Annotations, such as those that ask for an internal load balancer.
          type: object
          additionalProperties: {type: string}
        loadBalancerSourceRanges:
          description: The networks that may reach the load balancer.
          type: array
          minItems: 1
          items: {type: string, example: 192.0.2.0/24}
    advertiseClientURLs:
      description: >-
        Further URLs that the members give to clients that discover them, each with a port. Their hosts are added to the members'
        certificate. {member} at the start of a host stands for the member's name. A change restarts the members.
      type: array
      maxItems: 8
      x-kubernetes-list-type: set
      items:
        type: string
        maxLength: 200
        pattern: '^https?://(\{member\}\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*:[1-9][0-9]{0,4}$'
        example: https://etcd.example.com:2379
        x-kubernetes-validations:
          - rule: self.matches(':([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$')
            message: Give a port up to 65535.
          - rule: "!self.matches('[./][0-9]+:') || self.matches('//((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])([.]|:)){4}[0-9]+$')"
            message: A host that ends in a number must be an IPv4 address.
    storageSpec:
      description: Each member's volume. Once the cluster has formed, only volumeSizeRequest and whenDeleted can change.
      type: object
      default: {}
      x-kubernetes-validations:
        - rule: '!has(self.pvcName) || self.pvcName == ""'
          fieldPath: .pvcName
          message: Members that share one volume are lost together. Remove pvcName, and each gets its own.
      properties:
        volumeSizeRequest:
          description: The size of the volume, which can grow. etcd's default quota is 2Gi, and defragmenting needs as much again.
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
        ephemeral:
          description: Keeps the data in the pods, with no claims. It is lost when a majority of them stop at once.
          type: boolean
        whenDeleted:
          description: What happens to the claims, and to the driver's Secrets, when the resource is deleted. Without it, Retain.
          type: string
          enum: [Retain, Delete]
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
    allPods:
      description: Settings for every pod of the cluster, those of its Jobs too.
      type: object
      properties:
        labels:
          description: Further labels. Those of podTemplate win.
          type: object
          additionalProperties: {type: string}
        annotations:
          description: Annotations. Those of podTemplate win.
          type: object
          additionalProperties: {type: string}
        resources:
          description: Requests and limits for each container. A recovery's pods run two containers at a time.
          type: object
          properties:
            requests: &amounts
              description: Amounts by the name of the resource, such as cpu, memory or ephemeral-storage.
              type: object
              additionalProperties:
                x-kubernetes-int-or-string: true
                pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE])?$'
                example: 2Gi
            limits: *amounts
        imagePullSecrets:
          description: The Secrets with which the images are pulled.
          type: array
          items: {$ref: LocalObjectReference}
        securityContext:
          description: Merged over the default, which passes the restricted level as the user 65532.
          $ref: PodSecurityContext
    tls:
      description: Mutual TLS, for clients and peers. It cannot be turned on or off later.
      type: object
      x-kubernetes-validations:
        - rule: self.provider != 'cert-manager' || has(self.providerCfg.certManagerCfg)
          message: The provider cert-manager needs an issuer. Set providerCfg.certManagerCfg.issuerName.
        - rule: self.provider != 'secrets' || has(self.providerCfg.secretsCfg)
          message: The provider secrets needs their names. Set providerCfg.secretsCfg.
      properties:
        provider:
          description: Where the certificates come from. auto makes a CA for this cluster, and secrets takes yours.
          type: string
          enum: [auto, cert-manager, secrets]
          default: auto
        caOverlap:
          description: >-
            How long clients have to load a new CA before the members present it, and then to give up
            certificates from the old one.
          type: string
          pattern: '^([0-9]{1,5}[dhms]){1,4}$'
          example: 24h
          default: 24h
        providerCfg:
          description: The settings of the provider.
          type: object
          default: {}
          properties:
            autoCfg:
              description: For the provider auto.
              type: object
              properties:
                <<: &certificate
                  commonName: {type: string, maxLength: 64, description: The common name of the members' certificate.}
                  organizations:
                    description: The organizations in the certificates.
                    type: array
                    items: {type: string, minLength: 1, maxLength: 64}
                  altNames:
                    description: Further names by which clients reach the members.
                    type: object
                    properties:
                      dnsNames:
                        description: Host names.
                        type: array
                        items: {type: string, maxLength: 253, pattern: '^(\*\.)?[A-Za-z0-9][A-Za-z0-9.-]*$', example: etcd.example.com}
                      ipAddresses:
                        description: IP addresses.
                        type: array
                        items: {type: string, maxLength: 45, pattern: '^[0-9A-Fa-f.:]+$', example: 192.0.2.1}
                  validityDuration:
                    description: How long a certificate lasts. Without it, 365d for auto and 90d for cert-manager.
                    <<: &lifetime
                      type: string
                      pattern: '^([1-9][0-9]{0,4}[dhm]|[1-9][0-9]{1,8}s)([0-9]{1,4}[hms]){0,3}$'
                      example: 365d
                  caBundleSecret: &caBundle
                    description: A Secret whose ca.crt holds further CAs to trust.
                    <<: &secretName
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                      example: my-secret
                caValidityDuration:
                  description: How long the CA lasts. Without it, 3650d.
                  <<: *lifetime
            certManagerCfg:
              description: For the provider cert-manager.
              type: object
              required: [issuerName]
              properties:
                <<: *certificate
                issuerKind: {type: string, enum: [Issuer, ClusterIssuer], default: Issuer, description: The kind of the issuer.}
                issuerName: {type: string, minLength: 1, description: The name of the issuer.}
            secretsCfg:
              description: For the provider secrets. Each has tls.crt, tls.key and ca.crt.
              type: object
              required: [memberSecret, clientSecret]
              properties:
                memberSecret:
                  description: What the members present to clients and to each other.
                  <<: *secretName
                clientSecret:
                  description: What the reconciler and the Jobs present.
                  <<: *secretName
                caBundleSecret: *caBundle
    auth:
      description: Turns etcd's own authentication on. Removing it turns that off.
      type: object
      required: [rootSecret]
      properties:
        rootSecret:
          description: A Secret whose key password is that of the user root. Changing it changes the password.
          <<: *secretName
        users:
          description: Users to keep in etcd, each with a Secret N-user-NAME. One that is removed here is deleted.
          type: array
          maxItems: 32
          x-kubernetes-list-type: map
          x-kubernetes-list-map-keys: [name]
          items:
            type: object
            required: [name]
            properties:
              name:
                description: The user's name, and the common name of its certificate.
                type: string
                maxLength: 63
                pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                example: shop
                x-kubernetes-validations:
                  - {rule: self != 'root', message: The user root comes from rootSecret. Choose another name.}
              read:
                description: The prefixes of the keys that it may read and watch.
                <<: &prefixes
                  type: array
                  maxItems: 32
                  items: {type: string, minLength: 1, maxLength: 1024, example: /config/}
              readWrite:
                description: The prefixes of the keys that it may also write and delete.
                <<: *prefixes
    backup:
      description: Takes verified snapshots on a schedule.
      type: object
      x-kubernetes-validations:
        - {rule: has(self.claim) != has(self.s3), message: Set either claim or s3.}
      properties:
        schedule: {type: string, minLength: 1, default: 0 * * * *, description: "When, as for a CronJob, in UTC."}
        keep: {type: integer, minimum: 1, default: 24, description: How many of this cluster's snapshots are kept.}
        continuous:
          description: Also archives every change, so that any revision or time since the oldest backup can be restored.
          type: boolean
        drill:
          description: Restores the newest backup into scratch space on a schedule, to show that it can be restored.
          type: object
          properties:
            schedule: {type: string, minLength: 1, default: 30 3 * * *, description: "When, as for a CronJob, in UTC."}
        startEmpty:
          description: Lets a new cluster start empty though the destination holds backups. They are left alone.
          type: boolean
          default: false
        claim: &claimStore
          description: A volume claim in this namespace.
          type: object
          required: [name]
          properties:
            name:
              description: The claim's name.
              <<: *secretName
              example: backups
            prefix: &prefix
              description: The folder. Without it, NAMESPACE/NAME of this resource.
              type: string
              maxLength: 512
              pattern: '^([A-Za-z0-9_][A-Za-z0-9_.=-]*/?)*$'
              example: prod/carts
        s3: &s3Store
          description: A bucket in S3, or in a store that is like it.
          type: object
          required: [bucket]
          properties:
            endpoint:
              description: The store's URL. Without it, Amazon's.
              type: string
              pattern: '^https?://[A-Za-z0-9.:\[\]_/-]+$'
              example: https://s3.example.com
            provider:
              description: rclone's name for the kind of store. Without it, it follows from a well-known endpoint, or is Other.
              type: string
              pattern: '^[A-Za-z0-9]{1,40}$'
              example: GCS
            region: {type: string, pattern: '^[A-Za-z0-9-]+$', example: eu-west-1, description: The bucket's region.}
            bucket: {type: string, pattern: '^[A-Za-z0-9][A-Za-z0-9._-]*$', example: backups, description: "The bucket, which must exist."}
            prefix: *prefix
            credentialsSecret:
              description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
              <<: *secretName
            serviceAccountName:
              description: The Jobs' account, where that gives the credentials.
              <<: *secretName
              example: backups
            caSecret:
              description: A Secret whose ca.crt is the CA of the endpoint.
              <<: *secretName
    restore:
      description: Starts a new cluster from a snapshot. It has no effect on a cluster that exists.
      type: object
      x-kubernetes-validations:
        - {rule: '!has(self.claim) || !has(self.s3)', message: "Set claim or s3, not both. With neither, that of spec.backup is used."}
        - {rule: '!has(self.toRevision) || !has(self.toTime)', message: "Set toRevision or toTime, not both."}
        - rule: '!self.ifExists || (!has(self.toRevision) && !has(self.toTime))'
          message: With a target, a missing backup is a mistake, and no reason to start empty. Remove ifExists.
      properties:
        snapshot:
          description: The name of a file from etcdctl snapshot save, or latest for the newest backup and the archive after it.
          type: string
          maxLength: 255
          pattern: '^[A-Za-z0-9_][A-Za-z0-9_.:+=-]*$'
          example: snapshot.db
          default: latest
        toRevision: {type: integer, format: int64, minimum: 1, description: "The last revision to restore, from the archive."}
        toTime:
          description: Restores from the archive what was written until then.
          type: string
          format: date-time
          example: "2026-03-01T12:00:00Z"
        ifExists: {type: boolean, default: false, description: Starts empty if there is no such snapshot.}
        claim: *claimStore
        s3: *s3Store
    join:
      description: >-
        Makes a new cluster's members join a running etcd, whose own members stay until the request retire-old-members.
        It may stay after that, but is refused for a cluster that did not join.
      type: object
      required: [endpoints]
      properties:
        endpoints:
          description: The client URL of each running member. Its host begins with the name of its pod, in this namespace.
          type: array
          minItems: 1
          maxItems: 9
          x-kubernetes-list-type: set
          items:
            type: string
            maxLength: 300
            pattern: '^https?://[a-z]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$'
            example: https://old-0.old.default.svc:2379
    monitoring:
      description: Objects for Prometheus Operator.
      type: object
      properties:
        podMonitor: {type: boolean, default: true, description: Whether to scrape the members.}
        alerts: {type: boolean, default: true, description: Whether to add alert rules.}
        labels:
          description: Labels by which Prometheus selects these objects.
          type: object
          additionalProperties: {type: string}
    networkPolicy:
      description: Lets only the members, the reconciler, the cluster's Jobs and those listed here reach the pods.
      type: object
      properties:
        clients:
          description: Who may reach port 2379.
          type: array
          default: []
          items: {$ref: NetworkPolicyPeer}
        metrics:
          description: Who may reach port 2381.
          type: array
          default: []
          items: {$ref: NetworkPolicyPeer}

statusSchema:
  type: object
  properties:
    endpoint: {type: string, description: The URL for clients in the Kubernetes cluster.}
    bootstrapped: {type: boolean, description: Whether the cluster has formed. It is never bootstrapped again.}
    clusterID: {type: string, description: "etcd's ID of the cluster, in hex."}
    currentVersion: {type: string, description: The version of the oldest member.}
    currentReplicas: {type: integer, description: The number of pods.}
    readyReplicas: {type: integer, description: The number of pods that are ready.}
    memberCount: {type: integer, description: The number of members in etcd's own list.}
    leaderID: {type: string, description: "The leader's member ID, in hex. Left out while there is none."}
    users: {type: array, items: {type: string}, description: "The users that the reconciler keeps in etcd, as last seen."}
    restoredFrom: {type: string, description: The snapshot that the cluster was created from.}
    restoredRevision: {type: integer, format: int64, description: "The old cluster's revision to which the archive took that snapshot."}
    archive:
      description: What can be restored, as the archiver last said.
      type: object
      properties:
        firstRevision: {type: integer, format: int64, description: That of the oldest backup which the archive continues.}
        firstTime: {type: string, description: When that backup was taken.}
        lastRevision: {type: integer, format: int64, description: The newest that is stored.}
        lastTime: {type: string, description: When that was written.}
        lagSeconds: {type: integer, description: How old a change that is not stored may be. Left out while that is unknown.}
        lastSnapshot: {type: string, description: The newest backup that the archive continues.}
        lineage: {type: string, description: The folder of the archive that is being written.}
        clusterID: {type: string, description: The cluster whose changes go there.}
    backup:
      description: How the backups went.
      type: object
      properties:
        lastSuccessTime: {type: string, description: When the last good one ended.}
        lastSnapshot: {type: string, description: Its name.}
        lastFailureTime: {type: string, description: When one last failed.}
        lastFailure: {type: string, description: Why.}
    drill:
      description: How the restore drills went.
      type: object
      properties:
        lastSuccessTime: {type: string, description: When the last good one ended.}
        lastSnapshot: {type: string, description: The backup that it restored.}
        revision: {type: integer, format: int64, description: The revision at which etcd served that backup.}
        seconds: {type: integer, description: "How long it took, from the Job's creation."}
        lastFailureTime: {type: string, description: When one last failed.}
        lastFailure: {type: string, description: Why.}
    join:
      description: The move from the cluster in spec.join.
      type: object
      properties:
        phase: {type: string, description: "Checking, Joining, Joined, and then Retiring and Done, or Undoing and Undone."}
        clusterID: {type: string, description: The ID of that cluster. No other is joined once this is known.}
        endpoints: {type: array, items: {type: string}, description: Where its members are asked.}
        snapshot: {type: string, description: The snapshot from before the first change.}
        oldMembers:
          description: The members that are not this resource's, as last seen.
          type: array
          items:
            type: object
            properties:
              id: {type: string, description: "The member's ID, in hex."}
              name: {type: string, description: The member's name.}
              isHealthy: {type: boolean, description: Whether it answers and has a leader.}
    recoverRequests:
      description: The last values of the annotation recover. These no longer have any effect.
      type: array
      items: {type: string}
    recovery:
      description: The last recovery.
      type: object
      properties:
        phase: {type: string, description: "Checking, Fencing, Comparing, Rebuilding, Growing, Tidying, and Done or Cancelled."}
        startTime: {type: string, description: When it began.}
        candidates: {type: array, items: {type: integer}, description: The ordinals whose volumes are compared.}
        lineages: {type: array, items: {type: string}, description: The backups that may be used.}
        lastDoneTime: {type: string, description: When the last recovery that finished before this one began.}
        source: {type: string, description: "The survivor, or the backup, that the new cluster is made from."}
        revision: {type: integer, format: int64, description: That survivor's revision.}
        ordinal: {type: integer, description: The first member of the new cluster.}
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

scale:
  specReplicasPath: .spec.size
  statusReplicasPath: .status.currentReplicas

printerColumns:
  - {name: Size, type: integer, jsonPath: .spec.size}
  - {name: Healthy, type: integer, jsonPath: .status.readyReplicas}
  - {name: Version, type: string, jsonPath: .status.currentVersion}
  - {name: Endpoint, type: string, jsonPath: .status.endpoint, priority: 1}
