resources:
  - etcd.yaml
