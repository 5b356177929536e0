apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource: {group: tests.example.com, version: v1, kind: AdoptedShop, plural: adoptedshops}
charts:
  - {path: charts/shop, values: _values.yaml.j2}
schema:
  type: object
  x-kubernetes-preserve-unknown-fields: true
  properties:
    valuesSecretName: {type: string}
    replicas: {type: integer}
reads:
  values: {apiVersion: v1, kind: Secret, nameFrom: spec.valuesSecretName}
owns:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: v1, kind: ServiceAccount}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: batch/v1, kind: Job}
