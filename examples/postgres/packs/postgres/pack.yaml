apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: postgres.example.com
  version: v1
  kind: Postgres
  plural: postgreses
  description: A PostgreSQL primary and its standbys, with planned switchovers and no automatic failover.
  name: {maxLength: 40, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
uses: [exec, restart]
libraries: {steps: "bundled:steps"}
owns:
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: StatefulSet}

requests:
  switchover:
    description: Makes a standby the primary, and loses no write.
    parameters:
      to: {type: string, description: The standby's pod.}
    required: [to]
    timeout: 15m

schema:
  type: object
  required: [image]
  properties:
    image:
      type: string
      description: PostgreSQL 15 or later, with the user 999, such as postgres:17.10. Its major version must stay the same.
    instances:
      type: integer
      minimum: 1
      maximum: 9
      default: 2
      description: The number of pods, with the primary.
      x-kubernetes-validations:
        - {rule: self >= oldSelf, message: "cannot shrink, as the last pod may be the primary"}
    storage: {type: string, default: 4Gi, description: The size of each pod's volume.}
    resources: {$ref: ResourceRequirements, description: Of each pod.}

statusSchema:
  type: object
  properties:
    primary: {type: string, description: The pod that the Service leads to.}
printerColumns:
  - {name: Primary, type: string, jsonPath: .status.primary}
