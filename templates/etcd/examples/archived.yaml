apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: demo
spec:
  size: 1
  version: v3.5.16
  backup:
    continuous: true
    claim: {name: backups}
