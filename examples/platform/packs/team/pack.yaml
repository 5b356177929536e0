apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: platform.example.com
  version: v1
  kind: Team
  plural: teams
  scope: Cluster
  description: A namespace with the registry's pull secret, and an application with its etcd in it.
  name: {maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
owns:
  - {apiVersion: v1, kind: Namespace}
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: platform.example.com/v1, kind: Environment, plural: environments}
reads:
  # The pack fixes both the namespace and the name, so the Secret need not consent.
  pull: {apiVersion: v1, kind: Secret, namespace: platform, name: pull}

schema:
  type: object
  required: [image]
  properties:
    image: {type: string, description: The application's image.}
    command: {type: array, items: {type: string}, description: Replaces the image's entry point.}
    disk: {type: string, default: 2Gi, description: The size of each etcd member's volume.}
    members: {type: integer, default: 3, description: The number of etcd members.}
    etcdVersion: {type: string, default: v3.6.14, description: The version of etcd.}

statusSchema:
  type: object
  properties:
    url: {type: string, description: Where the application is reached.}
printerColumns:
  - {name: URL, type: string, jsonPath: .status.url}
