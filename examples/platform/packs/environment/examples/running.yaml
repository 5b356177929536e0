apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
---
apiVersion: platform.example.com/v1
kind: Environment
metadata: {name: prod}
spec: {image: "example.com/shop:1.4.0", pullSecret: pull}
---
apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata: {name: prod-db}
status: {endpoint: "http://prod-db-client.default.svc:2379"}
---
apiVersion: webapp.template-reconciler.dev/v1alpha1
kind: WebApp
metadata: {name: prod}
status: {url: "http://prod.default.svc"}
