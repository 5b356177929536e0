# Deleting a CRD deletes its resources and all that they own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [crds.yaml]
