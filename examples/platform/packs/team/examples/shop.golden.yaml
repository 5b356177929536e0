apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    pod-security.kubernetes.io/enforce: restricted
    template-reconciler.dev/owner-kind: team.platform.example.com
    template-reconciler.dev/owner-name: shop
---
apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  labels:
    template-reconciler.dev/owner-kind: team.platform.example.com
    template-reconciler.dev/owner-name: shop
type: kubernetes.io/dockerconfigjson
data:
  ".dockerconfigjson": eyJhdXRocyI6IHt9fQ==
---
apiVersion: platform.example.com/v1
kind: Environment
metadata:
  name: prod
  namespace: shop
  labels:
    template-reconciler.dev/owner-kind: team.platform.example.com
    template-reconciler.dev/owner-name: shop
spec:
  disk: 2Gi
  etcdVersion: v3.6.14
  image: example.com/shop:1.4.0
  members: 3
  pullSecret: pull
