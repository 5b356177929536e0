# A toy with a primary and replicas. Each pod keeps its role in a file, and serves that over HTTP.
apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource: {group: tests.example.com, version: v1, kind: Ring, plural: rings}
uses: [exec, http, restart]
libraries: {steps: "bundled:steps"}
owns:
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Secret}
schema:
  type: object
  properties:
    replicas: {type: integer, default: 2, description: The number of pods.}
    image: {type: string, default: "busybox:1.35", description: Of the pods.}
    patience: {type: string, default: 5m, description: The time-out of stepping down.}
statusSchema:
  type: object
  properties:
    primary: {type: string}
requests:
  note:
    description: Appends a line to a file in a pod.
    parameters:
      pod: {type: string}
      times: {type: integer, minimum: 1, default: 1}
    required: [pod]
