apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: webapp.template-reconciler.dev
  version: v1alpha1
  kind: WebApp
  plural: webapps
  description: A stateless HTTP application, with a migration that runs before each new version.
  name:
    # The migration Job's name is 17 characters longer, and must fit in a label.
    maxLength: 46
    pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
owns:
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: batch/v1, kind: Job}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress}
reads:
  secrets: {apiVersion: v1, kind: Secret, nameFrom: 'spec.secrets[*].name'}
windows:
  schedule: {from: 'spec.schedule[*]'}
protect:
  - {kind: Deployment, paths: [spec.selector]}

schema:
  type: object
  required: [image]
  x-kubernetes-validations:
    - rule: '!has(self.autoscaling) || has(self.resources.requests) && "cpu" in self.resources.requests'
      fieldPath: .autoscaling
      message: The autoscaler measures against the CPU request. Set resources.requests.cpu.
    - rule: '!has(self.autoscaling) || !has(self.schedule) || self.schedule.all(entry, entry.replicas > 0)'
      fieldPath: .schedule
      message: An autoscaler keeps at least one pod. Schedule 1 or more replicas, or remove autoscaling.
  properties:
    image:
      description: The image, with a tag or digest. Each one is a version, with a migration of its own.
      type: string
      minLength: 1
    command:
      description: Replaces the image's entry point.
      type: array
      items: {type: string}
    port:
      description: The port that the application listens on. The Service has it as port 80.
      type: integer
      minimum: 1
      maximum: 65535
      default: 8080
    readinessPath:
      description: The HTTP path that says whether a pod is ready. Without it, an open port is enough.
      type: string
      pattern: '^/'
      example: /healthz
    replicas:
      description: The number of pods, unless autoscaling is set.
      type: integer
      minimum: 0
      default: 1
    schedule:
      description: Other numbers of pods for certain times. Of the entries that are open, the first counts.
      type: array
      maxItems: 16
      items:
        type: object
        required: [start, duration, replicas]
        properties:
          start: {type: string, maxLength: 500, example: 0 19 * * MON-FRI, description: "When it opens, as in cron."}
          duration: {type: string, pattern: '^([0-9]{1,9}[dhms]){1,4}$', example: 13h, description: How long it lasts.}
          timeZone: {type: string, maxLength: 64, example: Europe/Berlin, description: Of start; UTC if left out.}
          replicas:
            description: The number of pods meanwhile. With autoscaling, the fewest.
            type: integer
            minimum: 0
    runAsUser:
      description: The user ID that the application runs as. Never root.
      type: integer
      minimum: 1
      default: 65532
    resources:
      description: Requests and limits, for the application and the migration.
      $ref: ResourceRequirements
      default: {}
    env:
      description: Environment variables. A change restarts the pods.
      type: object
      additionalProperties: {type: string}
    secrets:
      description: Secrets whose keys become environment variables. A change to one restarts the pods.
      type: array
      default: []
      items:
        type: object
        required: [name]
        properties:
          name: {type: string, description: The name of a Secret in this namespace.}
    generatedSecrets:
      description: Environment variables that get a random value, once. They are kept in the Secret NAME-generated.
      type: array
      x-kubernetes-list-type: set
      default: [SECRET_KEY]
      items: {type: string, pattern: '^[A-Za-z_][A-Za-z0-9_]*$', example: SECRET_KEY}
    migration:
      description: A Job that must succeed, once for each image, before that image is rolled out.
      type: object
      required: [command]
      properties:
        command: {type: array, items: {type: string}, minItems: 1, description: What to run in the new image.}
        retries: {type: integer, minimum: 0, default: 2, description: How often a failed attempt is repeated.}
        timeoutSeconds: {type: integer, minimum: 1, default: 3600, description: The time for all attempts.}
    autoscaling:
      description: Lets an autoscaler choose the number of pods.
      type: object
      required: [maxReplicas]
      x-kubernetes-validations:
        - {rule: self.minReplicas <= self.maxReplicas, message: minReplicas must not exceed maxReplicas.}
      properties:
        minReplicas: {type: integer, minimum: 1, default: 1, description: The fewest pods.}
        maxReplicas: {type: integer, minimum: 1, description: The most pods.}
        cpuPercent: {type: integer, minimum: 1, default: 80, description: The share of the CPU request to aim for.}
    ingress:
      description: Makes the application reachable from outside the cluster.
      type: object
      required: [host]
      properties:
        host: {type: string, description: The host name.}
        className: {type: string, description: The ingress class. Without it the cluster's default is used.}
        tlsSecretName: {type: string, description: The Secret with the certificate. Without it there is no TLS.}
        annotations: {type: object, additionalProperties: {type: string}, description: For the ingress controller.}

statusSchema:
  type: object
  properties:
    url: {type: string, description: Where the application is reached.}
    image: {type: string, description: The image of the Deployment. It changes once the migration has succeeded.}
    replicas: {type: integer, description: The number of pods.}
    readyReplicas: {type: integer, description: The number of pods that are ready.}
    selector: {type: string, description: Selects the application's pods.}
scale:
  specReplicasPath: .spec.replicas
  statusReplicasPath: .status.replicas
  labelSelectorPath: .status.selector
printerColumns:
  - {name: Pods, type: integer, jsonPath: .status.readyReplicas}
  - {name: Image, type: string, jsonPath: .status.image}
  - {name: URL, type: string, jsonPath: .status.url, priority: 1}
