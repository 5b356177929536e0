# The standbys restart first, and the primary once it has become one.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
previousSpec: {image: "postgres:17.9", instances: 3}
---
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10", instances: 3}
