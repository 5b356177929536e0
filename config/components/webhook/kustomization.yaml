# Refuses at `kubectl apply` what would stall. List it under `components`, in a kustomization that sets no
# `namespace`, `namePrefix` or `nameSuffix` itself: set those in one that it lists under `resources`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [webhook.yaml]
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=template-reconciler}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-port=9443"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-service=$(SERVICE_ACCOUNT)"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: webhook, containerPort: 9443}}
# The reconciler finds its Secret and its configuration by names that hold its own name and namespace.
replacements:
  - source: {kind: Deployment, name: template-reconciler, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Service, labelSelector: &ours template-reconciler.dev/component=webhook}
        fieldPaths: [metadata.namespace]
      - select: {kind: Role, labelSelector: *ours}
        fieldPaths: [metadata.namespace]
      - select: {kind: RoleBinding, labelSelector: *ours}
        fieldPaths: [metadata.namespace, subjects.0.namespace]
      - select: {kind: ClusterRoleBinding, labelSelector: *ours}
        fieldPaths: [subjects.0.namespace]
      - select: {kind: ValidatingWebhookConfiguration, labelSelector: *ours}
        fieldPaths: [metadata.name]
        options: {delimiter: ., index: 1}
      - select: {kind: ClusterRole, labelSelector: *ours}
        fieldPaths: [metadata.name, rules.0.resourceNames.0]
        options: {delimiter: ., index: 1}
      - select: {kind: ClusterRoleBinding, labelSelector: *ours}
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: ., index: 1}
  - source: {kind: Deployment, name: template-reconciler, fieldPath: metadata.name}
    targets:
      - select: {labelSelector: *ours}
        reject: [{kind: Role}, {kind: RoleBinding}]
        fieldPaths: [metadata.name]
        options: {delimiter: ., index: 0}
      - select: {kind: ClusterRole, labelSelector: *ours}
        fieldPaths: [rules.0.resourceNames.0]
        options: {delimiter: ., index: 0}
      - select: {kind: ClusterRoleBinding, labelSelector: *ours}
        fieldPaths: [roleRef.name, subjects.0.name]
        options: {delimiter: ., index: 0}
      - select: {kind: Role, labelSelector: *ours}
        fieldPaths: [metadata.name, rules.0.resourceNames.0]
        options: {delimiter: "-", index: 0}
      - select: {kind: RoleBinding, labelSelector: *ours}
        fieldPaths: [metadata.name, roleRef.name, subjects.0.name]
        options: {delimiter: "-", index: 0}
