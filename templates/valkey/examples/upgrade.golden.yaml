apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Valkey/db
held: {}
prunes: true
status:
  endpoint: db.default.svc:6379
  replicas: 3
  readyReplicas: 3
steps:
  - restart db-2
  - restart db-1
  - switch over from db-0 to db-1
  - restart db-0
