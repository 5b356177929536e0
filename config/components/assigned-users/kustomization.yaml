# For a cluster that assigns each pod its user and groups, as OpenShift does. List it under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=template-reconciler}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/fsGroup}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--values=/values/values.yaml"}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: values, mountPath: /values, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: values
          downwardAPI:
            items:
              - path: values.yaml
                fieldRef: {fieldPath: "metadata.annotations['template-reconciler.dev/values']"}
  # Unlike a ConfigMap, an annotation needs no namespace, so this fits every base.
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=template-reconciler}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: template-reconciler}
      spec:
        template:
          metadata:
            annotations:
              template-reconciler.dev/values: "assignsUsers: true"
