# Serves a pack from a ConfigMap, beside the bundled ones. Replace the example in pack/ with yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../cluster, rbac.yaml]
configMapGenerator:
  - name: greeting-pack
    namespace: template-reconciler
    files: [pack/pack.yaml, pack/greeting.yaml.j2]
    # The name stays, so an edit is reloaded with no restart.
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--packs=bundled:etcd"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--packs=bundled:webapp"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--packs=/packs"}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: greeting-pack, mountPath: /packs/greeting, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: greeting-pack, configMap: {name: greeting-pack}}
