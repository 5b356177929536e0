# The schema of pack.yaml. The loader adds the schema of schemas where `x-schema` stands.
type: object
required: [apiVersion, kind, resource, owns]
properties:
  apiVersion: {type: string, enum: [template-reconciler.dev/v1alpha1]}
  kind: {type: string, enum: [Pack]}
  version:
    description: The pack's semantic version. Resources show it as status.packVersion, and push takes it as the tag.
    type: string
    pattern: '^v?[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?$'
    maxLength: 128
    example: 1.4.0
  resource:
    description: The custom resource that this pack defines.
    type: object
    required: [group, version, kind, plural]
    properties:
      group: {type: string, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)+[a-z0-9]+$', example: apps.example.com}
      version: &apiVersion {type: string, pattern: '^[a-z][a-z0-9]*$', maxLength: 63, example: v1alpha1}
      olderVersions:
        description: Earlier versions that are still served, with the same schema.
        type: array
        x-kubernetes-list-type: set
        items: *apiVersion
      kind: {type: string, pattern: '^[A-Z][A-Za-z0-9]*$', maxLength: 59, example: Widget}
      plural: &lower {type: string, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$', maxLength: 63, example: widgets}
      shortNames: {type: array, items: *lower}
      categories: {type: array, items: *lower}
      scope: {type: string, enum: [Namespaced, Cluster], default: Namespaced}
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
    items:
      type: object
      required: [apiVersion, kind]
      properties: &kindFields
        apiVersion: {type: string, pattern: '^([a-z0-9.-]+/)?[a-z][a-z0-9]*$', example: apps/v1}
        kind: {type: string, pattern: '^[A-Za-z][A-Za-z0-9]*$', example: Deployment}
        plural:
          <<: *lower
          description: For `rbac`, where the kind is not built in. Without it the plural is guessed.
  observes:
    description: Further kinds that the driver sees, where they carry the resource's labels.
    type: array
    default: []
    items:
      type: object
      required: [apiVersion, kind]
      properties:
        <<: *kindFields
        verbs:
          description: What the driver does to such objects, besides reading them.
          type: array
          default: [create, patch, delete]
          items: {type: string, enum: [create, patch, delete]}
  driver:
    description: The name of an installed driver.
    type: string
  uses:
    description: What the pack's probes and steps may do.
    type: array
    x-kubernetes-list-type: set
    items: {type: string, enum: [exec, http, restart]}
  requests:
    description: One-off operations that people can ask for, by name.
    type: object
    default: {}
    additionalProperties:
      type: object
      properties:
        description: {type: string}
        parameters:
          description: The schema of each parameter, by name.
          type: object
          default: {}
          additionalProperties: {x-schema: true}
        required: {type: array, default: [], items: {type: string}}
        timeout: {type: string, default: 1h, description: The request fails if it takes longer.}
  manualAdditions:
    description: What happens to fields that people add to an owned object with kubectl.
    type: string
    enum: [remove, keep]
    default: remove
  reads:
    description: Objects of others that templates see under reads, by these keys.
    type: object
    default: {}
    additionalProperties:
      type: object
      required: [apiVersion, kind]
      oneOf: [{required: [name]}, {required: [nameFrom]}, {required: [selector]}]
      properties:
        <<: *kindFields
        name: {type: string, description: "The name, in which {name} and {namespace} are the resource's."}
        nameFrom:
          description: The field that holds the name. With [*] in it, templates get a list.
          type: string
          pattern: '^spec[.\[]'
          example: spec.database.secretName
        selector:
          description: Labels, in which {name} and {namespace} are the resource's. Templates get a list.
          type: object
          minProperties: 1
          additionalProperties: {type: string}
        limit: {type: integer, minimum: 1, maximum: 1000, description: "The most objects that the selector may match; 100 if left out."}
        namespace: {type: string, description: "Another namespace, in which {name} and {namespace} are the resource's."}
        namespaceFrom:
          description: The field that holds the namespace. Where that is left out, it is the resource's own.
          type: string
          pattern: '^spec[.\[]'
          example: spec.ca.namespace
        scope: {type: string, enum: [Namespaced, Cluster], description: Of a kind that is not built in; Namespaced if left out.}
        optional: {type: boolean, default: false, description: Whether to go on while the object is missing.}
  windows:
    description: Recurring spans of time. Templates see under windows, by these keys, whether each is open.
    type: object
    default: {}
    additionalProperties:
      type: object
      oneOf: [{required: [start]}, {required: [from]}]
      properties:
        start: {type: string, description: "When it opens, as in cron.", example: 0 19 * * *}
        duration: {type: string, description: How long it stays open., example: 13h}
        timeZone: {type: string, description: Of start; UTC if left out., example: Europe/Berlin}
        from:
          description: The field that holds start, duration and timeZone. With [*] in it, templates get a list.
          type: string
          pattern: '^spec[.\[]'
          example: spec.schedule
  protect:
    description: Fields that spec.patches may not change.
    type: array
    default: []
    items: &patchRule
      type: object
      required: [kind, paths]
      properties:
        kind: {type: string}
        name: {type: string, description: "Only the object of this name, in which {name} is the resource's."}
        paths: {type: array, items: {type: string}}
  patchable:
    description: The only fields that spec.patches may change. An empty list allows no patches.
    type: array
    # So that a bare `patchable:` is reported, and not taken as left out.
    nullable: true
    items: *patchRule
  readiness:
    description: When an object of a kind is ready, as CEL in which self is the live object.
    type: array
    default: []
    items:
      type: object
      required: [apiVersion, kind, ready]
      properties:
        <<: *kindFields
        ready: {type: string, example: self.status.phase == "Running"}
        failed: {type: string, description: When it will not become ready by waiting.}
        message: {type: string, description: Gives the text that says why it is not ready.}
  scale:
    description: The scale subresource, for kubectl scale and autoscalers.
    type: object
    required: [specReplicasPath, statusReplicasPath]
    properties:
      specReplicasPath: {type: string, pattern: '^\.spec\.', example: .spec.replicas}
      statusReplicasPath: {type: string, pattern: '^\.status\.', example: .status.replicas}
      labelSelectorPath: {type: string, pattern: '^\.(spec|status)\.', example: .status.selector}
  charts:
    description: Helm charts that render objects, as the templates do. The release has the resource's name.
    type: array
    default: []
    items:
      type: object
      required: [path]
      properties:
        path: {type: string, description: A folder or a .tgz in the pack., example: charts/app}
        values: {type: string, description: The template that makes the chart's values., example: _values.yaml.j2}
        kubeVersion:
          description: What the chart sees as .Capabilities.KubeVersion.
          type: string
          pattern: '^v?[0-9]+\.[0-9]+(\.[0-9]+([-+][-+.0-9A-Za-z]+)?)?$'
          default: 1.34.0
          example: 1.34.0
        apiVersions:
          description: What .Capabilities.APIVersions has, besides the built-in groups.
          type: array
          default: []
          items: {type: string, pattern: '^[a-z0-9.-]+(/[A-Za-z0-9]+){0,2}$', example: monitoring.coreos.com/v1}
        namespace:
          description: The release's namespace for a cluster-scoped resource, in which {name} is the resource's. By default {name}.
          type: string
        namespaceFrom:
          description: The field that holds that namespace. Where the field is left out, namespace holds.
          type: string
          pattern: '^spec[.\[]'
          example: spec.namespace
        clusterScopedKinds:
          description: The kinds without a namespace that are neither built in nor defined by the chart.
          type: array
          default: []
          items: {type: string, example: ClusterIssuer}
  libraries:
    description: Folders of shared macros, relative to the pack, or bundled:steps. Templates import "@KEY/FILE.j2".
    type: object
    default: {}
    additionalProperties: {type: string}
