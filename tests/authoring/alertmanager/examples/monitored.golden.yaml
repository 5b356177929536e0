apiVersion: v1
kind: ConfigMap
metadata:
  name: monitored
  namespace: default
  labels:
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: monitored
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
data:
  alertmanager.yml: |
    templates:
      - /etc/alertmanager/*.tmpl
    receivers:
      - name: default-receiver
    route:
      receiver: default-receiver
      group_wait: 10s
      group_interval: 5m
      repeat_interval: 3h
  default.tmpl: |
    {{ define "pack.title" }}{{ .Status | toUpper }}: {{ .CommonLabels.alertname }}{{ end }}
    {{ define "pack.text" }}{{ range .Alerts }}{{ .Annotations.summary }}
    {{ end }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: monitored
  namespace: default
  labels:
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: monitored
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
spec:
  type: ClusterIP
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
  ports:
    - name: http
      port: 9093
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: monitored-headless
  namespace: default
  labels:
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: monitored
    app.kubernetes.io/component: peers
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
  ports:
    - name: http
      port: 9093
      targetPort: http
    - name: gossip-tcp
      port: 9094
      protocol: TCP
    - name: gossip-udp
      port: 9094
      protocol: UDP
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: monitored
  namespace: default
  labels:
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: monitored
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
spec:
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: alertmanager.charts.example.com
      template-reconciler.dev/owner-name: monitored
      app.kubernetes.io/component: peers
  endpoints:
    - port: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: monitored
  namespace: default
  labels:
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: monitored
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: monitored
  annotations:
    template-reconciler.dev/recreate: "true"
spec:
  replicas: 1
  serviceName: monitored-headless
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: alertmanager.charts.example.com
      template-reconciler.dev/owner-name: monitored
  template:
    metadata:
      labels:
        app.kubernetes.io/name: alertmanager
        app.kubernetes.io/instance: monitored
        template-reconciler.dev/owner-kind: alertmanager.charts.example.com
        template-reconciler.dev/owner-name: monitored
      annotations:
        checksum/config: 133716e1fb190428
    spec:
      serviceAccountName: default
      securityContext:
        fsGroup: 65534
      containers:
        - name: alertmanager
          image: quay.io/prometheus/alertmanager:v0.28.1
          args:
            - --config.file=/etc/alertmanager/alertmanager.yml
            - --storage.path=/alertmanager
            - --cluster.listen-address=
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 9093
            - name: gossip-tcp
              containerPort: 9094
              protocol: TCP
            - name: gossip-udp
              containerPort: 9094
              protocol: UDP
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: http
          readinessProbe:
            httpGet:
              path: /-/ready
              port: http
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: config
              mountPath: /etc/alertmanager
            - name: storage
              mountPath: /alertmanager
      volumes:
        - name: config
          configMap:
            name: monitored
        - name: storage
          emptyDir: {}
