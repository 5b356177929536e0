# kustomization.yaml puts the installation's name and namespace in place of NAME and NAMESPACE.
apiVersion: v1
kind: Service
metadata:
  name: NAME
  namespace: NAMESPACE
  labels: {template-reconciler.dev/component: webhook}
spec:
  selector: {app.kubernetes.io/name: template-reconciler}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The reconciler fills in `webhooks`. The object is created here so that an uninstall removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: NAME.NAMESPACE.template-reconciler.dev
  labels: {template-reconciler.dev/component: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: NAME-webhook
  namespace: NAMESPACE
  labels: {template-reconciler.dev/component: webhook}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [NAME-webhook]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: NAME-webhook
  namespace: NAMESPACE
  labels: {template-reconciler.dev/component: webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: NAME-webhook}
subjects:
  - {kind: ServiceAccount, name: NAME, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: NAME.NAMESPACE.webhook
  labels: {template-reconciler.dev/component: webhook}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [NAME.NAMESPACE.template-reconciler.dev]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: NAME.NAMESPACE.webhook
  labels: {template-reconciler.dev/component: webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME.NAMESPACE.webhook}
subjects:
  - {kind: ServiceAccount, name: NAME, namespace: NAMESPACE}
