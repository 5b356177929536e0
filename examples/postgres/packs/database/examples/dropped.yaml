# The Job that runs when the resource is deleted.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
deleting: true
---
apiVersion: postgres.example.com/v1
kind: Database
metadata: {name: shop}
spec: {server: db, name: shop, dropOnDelete: true}
---
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10"}
