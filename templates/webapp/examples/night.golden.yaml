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
  replicas: 1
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
        checksum/env: e10808d43975dc40
        checksum/generated: 89daea765f0ae343
        checksum/secrets: 4f53cda18c2baa0c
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
              cpu: 100m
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
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            tcpSocket:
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
  minReplicas: 1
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
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: WebApp/shop
held: {}
prunes: true
status:
  url: http://shop.default.svc
  replicas: 0
  readyReplicas: 0
  selector: template-reconciler.dev/owner-kind=webapp.webapp.template-reconciler.dev,template-reconciler.dev/owner-name=shop,app.kubernetes.io/component=server
