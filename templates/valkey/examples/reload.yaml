# These settings restart nothing.
apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {config: {maxmemory: 512Mi, maxmemory-policy: allkeys-lru, notify-keyspace-events: Ex}}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
previousSpec: {}
