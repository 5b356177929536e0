apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: template-reconciler
  namespace: template-reconciler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: template-reconciler}
