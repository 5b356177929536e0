apiVersion: charts.example.com/v1alpha1
kind: Alertmanager
metadata:
  name: invalid
spec:
  podDisruptionBudget: {minAvailable: 1, maxUnavailable: 1}
  templates: {alertmanager.yml: text}
