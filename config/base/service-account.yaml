apiVersion: v1
kind: ServiceAccount
metadata:
  name: template-reconciler
  namespace: template-reconciler
