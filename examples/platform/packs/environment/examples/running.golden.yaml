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
    ETCD_ENDPOINT: http://prod-db-client.default.svc:2379
  patches:
    - target:
        kind: Deployment
      merge:
        spec:
          template:
            spec:
              imagePullSecrets:
                - name: pull
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Environment/prod
held: {}
prunes: true
status:
  url: http://prod.default.svc
