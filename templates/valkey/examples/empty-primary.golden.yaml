apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Valkey/db
held: {}
prunes: true
status:
  endpoint: db.default.svc:6379
  replicas: 2
  readyReplicas: 2
steps: []
then: "StepsStalled: the last primary, db-0, is empty, unlike db-1: request switchover to=db-1 force=true"
