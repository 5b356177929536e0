apiVersion: batch/v1
kind: Job
metadata:
  name: shop-migrate-ed070191
  namespace: default
  annotations:
    template-reconciler.dev/wave: "1"
    template-reconciler.dev/run-once: "true"
    template-reconciler.dev/recreate: "true"
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
        template-reconciler.dev/owner-name: shop
        app.kubernetes.io/component: migration
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: migration
          command:
            - shop
            - migrate
          image: example.com/shop:1.4.0
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          envFrom:
            - configMapRef:
                name: shop
            - secretRef:
                name: shop-generated
            - secretRef:
                name: database
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
spec:
  selector:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
spec:
  tls:
    - hosts:
        - shop.example.com
      secretName: shop-tls
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: shop
                port:
                  name: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: default
  annotations:
    template-reconciler.dev/wave: "2"
    template-reconciler.dev/leave-to-others: spec.replicas
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
      template-reconciler.dev/owner-name: shop
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
        template-reconciler.dev/owner-name: shop
        app.kubernetes.io/component: server
      annotations:
        checksum/env: 09030c60ae26ee89
        checksum/generated: 89daea765f0ae343
        checksum/secrets: d9d571870b17c570
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: app
          image: example.com/shop:1.4.0
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
          envFrom:
            - configMapRef:
                name: shop
            - secretRef:
                name: shop-generated
            - secretRef:
                name: database
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
  namespace: default
  annotations:
    template-reconciler.dev/wave: "2"
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
data:
  LOG_LEVEL: info
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-generated
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: webapp.webapp.template-reconciler.dev
    template-reconciler.dev/owner-name: shop
stringData:
  SECRET_KEY: (generated)
