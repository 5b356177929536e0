# Serves the existing namespace that it runs in, with Roles only. An administrator applies config/crds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: my-team
resources: [../../base, rbac.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--namespace=$(POD_NAMESPACE)"}
