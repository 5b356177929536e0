apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: prod-db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: environment.platform.example.com
    template-reconciler.dev/owner-name: prod
spec:
  size: 3
  version: v3.6.14
  storageSpec:
    volumeSizeRequest: 2Gi
---
apiVersion: webapp.template-reconciler.dev/v1alpha1
kind: WebApp
metadata:
  name: prod
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: environment.platform.example.com
    template-reconciler.dev/owner-name: prod
spec:
  image: example.com/shop:1.4.0
  env:
    ETCD_ENDPOINT: "(known after apply: EtcdCluster/prod-db status.endpoint)"
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Environment/prod
held:
  WebApp/prod:
    - EtcdCluster/prod-db status.endpoint
prunes: false
status: {}
