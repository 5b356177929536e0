# A request moves the primary, and restarts no pod.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
request: switchover to=db-2
---
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10", instances: 3}
