# The replicas restart first, and the primary only after one switchover.
apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {image: "docker.io/valkey/valkey:9.1.0-alpine"}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
previousSpec: {}
