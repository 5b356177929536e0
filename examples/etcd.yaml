apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: demo
spec:
  size: 3
  version: v3.6.14
