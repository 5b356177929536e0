apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "template-reconciler.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "template-reconciler.selector" . | nindent 6 }}
