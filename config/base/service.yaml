apiVersion: v1
kind: Service
metadata:
  name: template-reconciler-metrics
  namespace: template-reconciler
  labels: {app.kubernetes.io/name: template-reconciler}
spec:
  selector: {app.kubernetes.io/name: template-reconciler}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
