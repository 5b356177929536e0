apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Postgres/db
held: {}
prunes: true
status: {}
steps:
  - db-0 hands over to db-2
  - promote db-2
