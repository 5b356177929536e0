apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: template-reconciler
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: template-reconciler}
  endpoints:
    - port: metrics
      # So that `namespace` on a resource's metrics is the resource's, not the reconciler's.
      honorLabels: true
