# The schema of pack.yaml. The loader adds the schema of schemas where `x-schema` stands.
type: object
required: [apiVersion, kind, resource, owns]
properties:
  apiVersion: {type: string, enum: [template-reconciler.dev/v1alpha1]}
  kind: {type: string, enum: [Pack]}
  resource:
    description: The custom resource that this pack defines.
    type: object
    required: [group, version, kind, plural]
    properties:
      group: {type: string, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)+[a-z0-9]+$', example: apps.example.com}
      version: {type: string, pattern: '^[a-z][a-z0-9]*$', example: v1alpha1}
      kind: {type: string, pattern: '^[A-Z][A-Za-z0-9]*$', maxLength: 59, example: Widget}
      plural: &lower {type: string, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', maxLength: 63, example: widgets}
      shortNames: {type: array, items: *lower}
      categories: {type: array, items: *lower}
      scope: {type: string, enum: [Namespaced], default: Namespaced}
      description: {type: string}
      name:
        description: Limits on a resource's name, for packs that build other names from it.
        type: object
        properties:
          maxLength: {type: integer, minimum: 1}
          pattern: {type: string}
  schema:
    description: The OpenAPI v3 schema of the resource's spec.
    x-schema: true
    default: {type: object}
  statusSchema:
    description: The OpenAPI v3 schema of the status fields that the pack adds.
    x-schema: true
    default: {type: object}
  printerColumns:
    description: Columns for kubectl get, shown between Ready and Reason.
    type: array
    default: []
    items:
      type: object
      required: [name, type, jsonPath]
      properties:
        name: {type: string}
        type: {type: string, enum: [string, integer, number, boolean, date]}
        jsonPath: {type: string, pattern: '^\.', example: .spec.size}
        description: {type: string}
        priority: {type: integer, minimum: 0}
  owns:
    description: Every kind that the templates may render.
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [apiVersion, kind]
    items: &kind
      type: object
      required: [apiVersion, kind]
      properties:
        apiVersion: {type: string, pattern: '^([a-z0-9.-]+/)?[a-z][a-z0-9]*$', example: apps/v1}
        kind: {type: string, pattern: '^[A-Za-z][A-Za-z0-9]*$', example: Deployment}
  observes:
    description: Further kinds that the driver sees, where they carry the resource's labels.
    type: array
    default: []
    items: *kind
  driver:
    description: The name of an installed driver.
    type: string
  manualAdditions:
    description: What happens to fields that people add to an owned object with kubectl.
    type: string
    enum: [remove, keep]
    default: remove
