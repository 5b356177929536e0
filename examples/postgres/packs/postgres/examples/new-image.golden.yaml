apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Postgres/db
held: {}
prunes: true
status: {}
steps:
  - restart db-2
  - restart db-1
  - db-0 hands over to db-1
  - promote db-1
  - restart db-0
