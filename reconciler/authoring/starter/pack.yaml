apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: @GROUP@
  version: v1alpha1
  kind: @KIND@
  plural: @PLURAL@
  description: A web server for one page.
  # It also names a Service, which allows less than other kinds.
  name: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
owns:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: Deployment}
schema:
  type: object
  required: [page]
  properties:
    page:
      description: The text to serve.
      type: string
    replicas:
      description: The number of pods.
      type: integer
      minimum: 0
      default: 1
