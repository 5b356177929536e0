apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Valkey/db
held: {}
prunes: true
status:
  endpoint: db.default.svc:6379
  replicas: 2
  readyReplicas: 2
steps:
  - switch over from db-2 to db-0
  - remove the pods after db-1
  - the Sentinel of db-0 forgets the removed pods
  - the Sentinel of db-1 forgets the removed pods
