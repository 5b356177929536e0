apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: platform.example.com
  version: v1
  kind: Environment
  plural: environments
  description: An application and the etcd that it uses.
  name: {maxLength: 30, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
owns:
  - {apiVersion: etcd.template-reconciler.dev/v1alpha1, kind: EtcdCluster, plural: etcdclusters}
  - {apiVersion: webapp.template-reconciler.dev/v1alpha1, kind: WebApp, plural: webapps}

schema:
  type: object
  required: [image]
  properties:
    image: {type: string, description: The application's image.}
    command: {type: array, items: {type: string}, description: Replaces the image's entry point.}
    pullSecret: {type: string, description: The Secret that the image is pulled with.}
    disk: {type: string, default: 2Gi, description: The size of each etcd member's volume.}
    members: {type: integer, default: 3, description: The number of etcd members.}
    etcdVersion: {type: string, default: v3.6.14, description: The version of etcd.}

statusSchema:
  type: object
  properties:
    url: {type: string, description: Where the application is reached.}
