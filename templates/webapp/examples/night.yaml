apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
at: "2030-07-01T23:00+02:00"
---
apiVersion: webapp.template-reconciler.dev/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: example.com/shop:1.4.0
  resources: {requests: {cpu: 100m}}
  autoscaling: {minReplicas: 4, maxReplicas: 10}
  schedule:
    - {start: 0 19 * * *, duration: 13h, timeZone: Europe/Berlin, replicas: 1}
