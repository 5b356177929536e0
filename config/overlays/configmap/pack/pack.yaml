apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource: {group: example.com, version: v1alpha1, kind: Greeting, plural: greetings}
owns:
  - {apiVersion: v1, kind: ConfigMap}
