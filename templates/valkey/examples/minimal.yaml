apiVersion: valkey.template-reconciler.dev/v1alpha1
kind: Valkey
metadata: {name: db}
spec: {}
