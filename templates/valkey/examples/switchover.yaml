# A request moves the primary.
apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
request: switchover to=db-2
