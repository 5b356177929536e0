# The pod that does not answer may have the data, so nothing is initialised.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
recorded: {}
pods:
  db-0: {probes: {role: empty}}
  db-1: {probes: {role: empty}}
  db-2: {ready: false, probes: {role: null}}
---
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10", instances: 3}
