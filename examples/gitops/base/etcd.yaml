apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: carts
spec:
  size: 1
  version: v3.6.13
