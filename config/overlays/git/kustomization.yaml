# Takes resources, and further packs, from a repository. Set its address, and add --prune if you want that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../cluster, rbac.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--git=https://git.example.com/platform/fleet.git"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--ref=main"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--git-secret=/git-secret"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--packs=bundled:etcd"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--packs=bundled:webapp"}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: git-secret, mountPath: /git-secret, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: git-secret, secret: {secretName: template-reconciler-git, optional: true, defaultMode: 0440}}
