replicas: 1
greeting: hello
labels: {}
env: []
hooks: false
database: {host: db, password: unset}
