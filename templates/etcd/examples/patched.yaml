apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: demo
spec:
  size: 3
  version: v3.5.16
  patches:
    - target: {kind: StatefulSet}
      merge:
        spec:
          template:
            spec:
              priorityClassName: critical
              containers:
                - name: etcd
                  resources:
                    limits: {memory: 2Gi}
