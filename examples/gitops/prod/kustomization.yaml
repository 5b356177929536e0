namespace: shop
resources:
  - ../base
patches:
  - path: etcd.yaml
