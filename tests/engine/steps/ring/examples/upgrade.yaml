apiVersion: tests.example.com/v1
kind: Ring
metadata: {name: db}
spec: {replicas: 3, image: "busybox:1.37"}
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
previousSpec: {replicas: 3}
