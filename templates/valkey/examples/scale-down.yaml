# The primary is among the pods that go.
apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {replicas: 2}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
previousSpec: {replicas: 3}
pods:
  db-0: {probes: {state: {role: replica, primary: db-2, epoch: "1", sentinel: ready, size: "3"}}}
  db-1: {probes: {state: {role: replica, primary: db-2, epoch: "1", sentinel: ready, size: "3"}}}
  db-2: {probes: {state: {role: primary, primary: db-2, epoch: "1", sentinel: ready, size: "3"}}}
