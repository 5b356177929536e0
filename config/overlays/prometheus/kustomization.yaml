# For Prometheus Operator. Any other overlay can list config/monitoring in the same way.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../cluster, ../../monitoring]
