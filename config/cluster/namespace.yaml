apiVersion: v1
kind: Namespace
metadata:
  name: template-reconciler
  labels: {pod-security.kubernetes.io/enforce: restricted}
