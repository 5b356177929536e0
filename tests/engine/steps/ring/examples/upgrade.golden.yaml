apiVersion: v1
kind: ConfigMap
metadata:
  name: db-primary
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: ring.tests.example.com
    template-reconciler.dev/owner-name: db
data:
  pods: db-1
---
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: ring.tests.example.com
    template-reconciler.dev/owner-name: db
stringData:
  password: (generated)
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: ring.tests.example.com
    template-reconciler.dev/owner-name: db
spec:
  replicas: 3
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: ring.tests.example.com
      template-reconciler.dev/owner-name: db
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: ring.tests.example.com
        template-reconciler.dev/owner-name: db
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: busybox:1.37
          imagePullPolicy: Never
          command:
            - sh
            - -c
            - "mkdir -p /data; echo replica >/data/role; exec httpd -f -p 8080 -h /data"
          readinessProbe:
            httpGet:
              port: 8080
              path: /role
            periodSeconds: 1
            timeoutSeconds: 30
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Ring/db
held: {}
prunes: true
status:
  primary: db-1
steps:
  - restart db-2
  - restart db-1
  - db-0 steps down
  - promote db-1
  - restart db-0
