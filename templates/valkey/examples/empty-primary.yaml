# Every pod has restarted, and the last primary has lost its volume.
apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {replicas: 2}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
onlyOutcome: true
pods:
  db-0: {probes: {state: {role: empty, primary: db-0, epoch: "0", sentinel: ready, size: "2"}}}
  db-1: {probes: {state: {role: waiting, primary: db-0, epoch: "0", sentinel: ready, size: "2"}}}
