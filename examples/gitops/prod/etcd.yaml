apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: carts
spec:
  size: 3
  storageSpec:
    volumeSizeRequest: 20Gi
