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
  - reload the settings of db-1
  - reload the settings of db-2
  - reload the settings of db-0
