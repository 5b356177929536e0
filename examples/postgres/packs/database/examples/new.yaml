# By default the database, and so its password, outlives the resource.
apiVersion: postgres.example.com/v1
kind: Database
metadata: {name: shop}
spec: {server: db, name: shop}
---
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10"}
