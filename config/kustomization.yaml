# The default installation. It holds no CRD, so `kubectl delete -k` leaves every resource running.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster]
