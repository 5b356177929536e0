apiVersion: webapp.template-reconciler.dev/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: example.com/shop:1.4.0
  readinessPath: /healthz
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  env:
    LOG_LEVEL: info
  secrets:
    - name: database
  migration:
    command: [shop, migrate]
  autoscaling: {minReplicas: 2, maxReplicas: 10}
  ingress: {host: shop.example.com, tlsSecretName: shop-tls}
---
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  DATABASE_URL: postgres://shop@database.example.com/shop
