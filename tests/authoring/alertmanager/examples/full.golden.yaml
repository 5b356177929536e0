apiVersion: v1
kind: ConfigMap
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
data:
  alertmanager.yml: |
    templates:
      - /etc/alertmanager/*.tmpl
    receivers:
      - name: "null"
      - name: slack
        slack_configs:
          - api_url_file: /etc/slack/url
            channel: "#alerts"
            title: "{{ template \"team.title\" . }}"
    route:
      group_by:
        - "..."
      receiver: slack
      routes:
        - matchers:
            - "severity=\"none\""
          receiver: "null"
  default.tmpl: |
    {{ define "pack.title" }}{{ .Status | toUpper }}: {{ .CommonLabels.alertname }}{{ end }}
    {{ define "pack.text" }}{{ range .Alerts }}{{ .Annotations.summary }}
    {{ end }}{{ end }}
  team.tmpl: |
    {{ define "team.title" }}{{ .GroupLabels.alertname }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  type: ClusterIP
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
  ports:
    - name: http
      port: 9093
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: full-headless
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    app.kubernetes.io/component: peers
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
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
apiVersion: v1
kind: Service
metadata:
  name: full-0
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  type: ClusterIP
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
    statefulset.kubernetes.io/pod-name: full-0
  ports:
    - name: http
      port: 9093
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: full-1
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  type: ClusterIP
  selector:
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
    statefulset.kubernetes.io/pod-name: full-1
  ports:
    - name: http
      port: 9093
      targetPort: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  ingressClassName: nginx
  tls:
    - hosts:
        - alerts.example.com
        - ops.example.com
      secretName: alerts-tls
  rules:
    - host: alerts.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: full
                port:
                  name: http
    - host: ops.example.com
      http:
        paths:
          - path: /alerts
            pathType: Prefix
            backend:
              service:
                name: full
                port:
                  name: http
          - path: /silences
            pathType: Prefix
            backend:
              service:
                name: full
                port:
                  name: http
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
spec:
  maxUnavailable: "50%"
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: alertmanager.charts.example.com
      template-reconciler.dev/owner-name: full
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: full
  namespace: default
  labels:
    team: sre
    app.kubernetes.io/name: alertmanager
    app.kubernetes.io/instance: full
    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
    template-reconciler.dev/owner-name: full
  annotations:
    template-reconciler.dev/recreate: "true"
spec:
  replicas: 2
  serviceName: full-headless
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: alertmanager.charts.example.com
      template-reconciler.dev/owner-name: full
  template:
    metadata:
      labels:
        team: sre
        app.kubernetes.io/name: alertmanager
        app.kubernetes.io/instance: full
        template-reconciler.dev/owner-kind: alertmanager.charts.example.com
        template-reconciler.dev/owner-name: full
      annotations:
        example.com/scrape: "true"
        checksum/secrets: 8eecb3095c808314
    spec:
      serviceAccountName: full
      securityContext:
        fsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: monitoring
          operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    template-reconciler.dev/owner-kind: alertmanager.charts.example.com
                    template-reconciler.dev/owner-name: full
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: example.com/monitoring
                    operator: Exists
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: alertmanager.charts.example.com
              template-reconciler.dev/owner-name: full
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: alertmanager
          image: quay.io/prometheus/alertmanager:v0.28.1
          args:
            - --config.file=/etc/alertmanager/alertmanager.yml
            - --storage.path=/alertmanager
            - --web.external-url=https://alerts.example.com
            - --cluster.listen-address=0.0.0.0:9094
            - "--cluster.advertise-address=[$(POD_IP)]:9094"
            - --cluster.peer=full-0.full-headless:9094
            - --cluster.peer=full-1.full-headless:9094
            - --cluster.peer=other.example.com:9094
            - --log.level=debug
            - --web.get-concurrency=4
            - --no-web.systemd-socket
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: GOGC
              value: "50"
            - name: EMPTY
              value: ""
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
          resources:
            limits:
              cpu: 1
            requests:
              cpu: "0.05"
              memory: 1024Ki
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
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
            - mountPath: /etc/slack
              name: slack
              readOnly: true
        - name: config-reloader
          image: quay.io/prometheus-operator/prometheus-config-reloader:v0.81.0
          args:
            - --watched-dir=/etc/alertmanager
            - --reload-url=http://127.0.0.1:9093/-/reload
          resources:
            limits:
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: config
              mountPath: /etc/alertmanager
      volumes:
        - name: config
          configMap:
            name: full
        - name: slack
          secret:
            secretName: slack
  volumeClaimTemplates:
    - metadata:
        name: storage
      spec:
        accessModes:
          - ReadWriteOnce
        resources:
          requests:
            storage: 1024Mi
