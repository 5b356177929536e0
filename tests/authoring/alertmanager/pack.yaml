apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: charts.example.com
  version: v1alpha1
  kind: Alertmanager
  plural: alertmanagers
  description: A cluster of Prometheus Alertmanagers.
  # A StatefulSet's name must leave room for a revision hash in a label.
  name: {maxLength: 52, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
owns:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: v1, kind: ServiceAccount}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
  - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor}
reads:
  mounted: {apiVersion: v1, kind: Secret, nameFrom: 'spec.extraSecretMounts[*].secretName'}
schema:
  type: object
  properties:
    replicas: {description: The number of pods., type: integer, minimum: 0, maximum: 20, default: 1}
    image: {description: The server's image., type: string, default: "quay.io/prometheus/alertmanager:v0.28.1"}
    imagePullSecrets: {description: Registry credentials., type: array, items: {$ref: LocalObjectReference}}
    baseURL: {description: The address that notifications link to., type: string}
    additionalPeers: {description: Members outside this cluster., type: array, items: {type: string}, default: []}
    commonLabels: &strings
      description: Labels for every object and pod.
      type: object
      additionalProperties: {type: string}
    podAnnotations: {<<: *strings, description: Annotations for the pods.}
    config:
      description: The content of alertmanager.yml. Each top-level key replaces the default one.
      type: object
      x-kubernetes-preserve-unknown-fields: true
    templates:
      <<: *strings
      description: Notification templates by file name.
      maxProperties: 50
      x-kubernetes-validations:
        - {rule: "self.all(file, file.endsWith('.tmpl'))", message: file names must end in .tmpl}
    configReloader:
      description: A sidecar that reloads the configuration, in place of a restart.
      type: object
      default: {}
      properties:
        enabled: {description: Whether to run it., type: boolean, default: false}
        image:
          description: Its image.
          type: string
          default: quay.io/prometheus-operator/prometheus-config-reloader:v0.81.0
        resources: {description: Its requests and limits., $ref: ResourceRequirements}
    extraArgs:
      description: Further flags, without their dashes. True is a bare flag, and false one with no- before it.
      type: object
      default: {}
      additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
    extraEnv: {description: Environment variables., type: array, items: {$ref: EnvVar}, default: []}
    extraContainers: {description: Sidecars., type: array, items: {$ref: Container}, default: []}
    extraSecretMounts:
      description: Secrets to mount. A change to one restarts the pods.
      type: array
      default: []
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name]
      items:
        type: object
        required: [name, secretName, mountPath]
        properties:
          name: {description: The volume's name., type: string}
          secretName: {description: The Secret's name., type: string}
          mountPath: {description: Where it appears., type: string}
          subPath: {description: The one key to mount., type: string}
    resources: {description: The server's requests and limits., $ref: ResourceRequirements}
    nodeSelector: {<<: *strings, description: Labels that a node must have.}
    affinity: {description: Scheduling rules., $ref: Affinity}
    podAntiAffinity: {description: How firmly to keep pods on separate nodes., type: string, enum: [soft, hard]}
    tolerations: {description: Taints to tolerate., type: array, items: {$ref: Toleration}}
    topologySpreadConstraints:
      description: How to spread the pods. One without a selector gets that of the pods.
      type: array
      default: []
      items: {$ref: TopologySpreadConstraint}
    podSecurityContext: {description: "Merged over fsGroup 65534.", $ref: PodSecurityContext}
    securityContext: {description: Merged over an unprivileged context for each container., $ref: SecurityContext}
    readinessProbe:
      description: Replaces the server's probe.
      $ref: Probe
      default: {httpGet: {path: /-/ready, port: http}}
    serviceAccount:
      description: The pods' account.
      type: object
      default: {}
      properties:
        create: {description: Whether to make one., type: boolean, default: true}
        name: {description: "Its name, if not that of the resource.", type: string}
        annotations: &annotations {<<: *strings, description: Its annotations.}
    persistence:
      description: Where silences and the notification log are kept.
      type: object
      default: {}
      properties:
        enabled: {description: Whether each pod has a claim., type: boolean, default: true}
        size: {description: The size of a new claim., $ref: Quantity, default: 50Mi}
        storageClass: {description: The class of a new claim., type: string}
        accessModes: {description: The modes of a new claim., type: array, items: {type: string}, default: [ReadWriteOnce]}
    service:
      description: The Service for clients.
      type: object
      default: {}
      properties:
        type: &serviceType
          description: How it is exposed.
          type: string
          enum: [ClusterIP, NodePort, LoadBalancer]
          default: ClusterIP
        port: {description: Its port., type: integer, minimum: 1, maximum: 65535, default: 9093}
        annotations: *annotations
    servicePerReplica:
      description: If set, each pod has a Service of its own.
      type: object
      properties:
        type: *serviceType
        annotations: *annotations
    ingress:
      description: If set, an Ingress leads to the Service.
      type: object
      required: [hosts]
      properties:
        className: {description: Its class., type: string}
        annotations: *annotations
        hosts:
          description: The hosts to serve.
          type: array
          minItems: 1
          items:
            type: object
            required: [host]
            properties:
              host: {description: The host's name., type: string}
              paths: {description: Path prefixes., type: array, items: {type: string}, default: [/]}
        tls: {description: Certificates., type: array, items: {$ref: IngressTLS}}
    podDisruptionBudget:
      description: If set, limits evictions.
      type: object
      properties:
        minAvailable: {description: Pods that must stay., x-kubernetes-int-or-string: true}
        maxUnavailable: {description: Pods that may go., x-kubernetes-int-or-string: true}
      x-kubernetes-validations:
        - rule: has(self.minAvailable) != has(self.maxUnavailable)
          message: set either minAvailable or maxUnavailable
    serviceMonitor:
      description: If set, the Prometheus operator scrapes the pods.
      type: object
      properties:
        labels: {<<: *strings, description: Labels that Prometheus selects by.}
        interval: {description: The time between scrapes., type: string}
statusSchema:
  type: object
  properties:
    replicas: {description: Pods that exist., type: integer}
    readyReplicas: {description: Pods that are ready., type: integer}
    url: {description: Where Prometheus sends alerts., type: string}
    ingressAddress: {description: The Ingress's first address., type: string}
scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
printerColumns:
  - {name: Pods, type: integer, jsonPath: .status.readyReplicas}
  - {name: URL, type: string, jsonPath: .status.url}
