apiVersion: charts.example.com/v1alpha1
kind: Alertmanager
metadata:
  name: monitored
spec:
  persistence: {enabled: false}
  serviceAccount: {create: false}
  serviceMonitor: {}
