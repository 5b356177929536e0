# Every volume is empty, so the first is initialised. The standbys copy it by themselves.
apiVersion: postgres.example.com/v1
kind: Postgres
metadata: {name: db}
spec: {image: "postgres:17.10", instances: 3}
