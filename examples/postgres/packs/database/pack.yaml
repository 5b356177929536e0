apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: postgres.example.com
  version: v1
  kind: Database
  plural: databases
  description: A database on a Postgres, and the user that owns it.
  name: {maxLength: 40, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
owns:
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: batch/v1, kind: Job}
reads:
  server: {apiVersion: postgres.example.com/v1, kind: Postgres, plural: postgreses, nameFrom: spec.server}

schema:
  type: object
  required: [server, name]
  properties:
    server:
      type: string
      maxLength: 40
      description: The Postgres, in this namespace.
      x-kubernetes-validations: &fixed
        - {rule: self == oldSelf, message: "cannot change: create another Database"}
    name:
      type: string
      pattern: '^[a-z][a-z0-9_]*$'
      maxLength: 63
      description: The name of the database and of its user.
      x-kubernetes-validations: *fixed
    dropOnDelete:
      type: boolean
      default: false
      description: Whether deleting this resource drops the database and the user that it created.

printerColumns:
  - {name: Server, type: string, jsonPath: .spec.server}
  - {name: Database, type: string, jsonPath: .spec.name}
