apiVersion: webapp.template-reconciler.dev/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: example.com/shop:1.4.0
  autoscaling: {maxReplicas: 10}
