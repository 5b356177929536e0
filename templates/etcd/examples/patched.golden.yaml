apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-bootstrap
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
data:
  initial-cluster-state: existing
  initial-cluster-token: unused
  initial-cluster: no-permit.0=http://demo-0.demo.default.svc:2380,no-permit.1=http://demo-1.demo.default.svc:2380,no-permit.2=http://demo-2.demo.default.svc:2380
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  minAvailable: 2
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
---
apiVersion: v1
kind: Service
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
    app.kubernetes.io/component: member
  ports:
    - name: client
      port: 2379
      targetPort: client
    - name: peer
      port: 2380
      targetPort: peer
    - name: metrics
      port: 2381
      targetPort: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: demo-client
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  selector:
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
    app.kubernetes.io/component: member
  ports:
    - name: client
      port: 2379
      targetPort: client
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  replicas: 3
  serviceName: demo
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
  template:
    metadata:
      labels:
        app.kubernetes.io/name: etcd
        app.kubernetes.io/managed-by: template-reconciler
        template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
        template-reconciler.dev/owner-name: demo
        app.kubernetes.io/component: member
        app.kubernetes.io/version: "3.5.16"
      annotations:
        kubectl.kubernetes.io/default-container: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
                    template-reconciler.dev/owner-name: demo
                    app.kubernetes.io/component: member
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
              app.kubernetes.io/component: member
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
              app.kubernetes.io/component: member
      initContainers:
        - name: gate
          image: docker.io/library/busybox:1.35
          command:
            - sh
            - -c
            - |
              ls /var/lib/etcd/data/member/wal/*.wal >/dev/null 2>&1 && exit 0
              case ",$ETCD_INITIAL_CLUSTER" in *",$POD_NAME="*) exit 0 ;; esac
              echo "The volume holds no etcd data, and this member has no permit to start empty."
              exit 3
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: ETCD_INITIAL_CLUSTER
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: etcd-data
              mountPath: /var/lib/etcd
              readOnly: true
      containers:
        - name: etcd
          image: gcr.io/etcd-development/etcd:v3.5.16
          command:
            - /usr/local/bin/etcd
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=http://$(POD_NAME).demo.default.svc:2379
            - --initial-advertise-peer-urls=http://$(POD_NAME).demo.default.svc:2380
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=1h
            - --pre-vote=true
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: ETCD_INITIAL_CLUSTER
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster
            - name: ETCD_INITIAL_CLUSTER_STATE
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster-state
            - name: ETCD_INITIAL_CLUSTER_TOKEN
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster-token
          ports:
            - name: client
              containerPort: 2379
            - name: peer
              containerPort: 2380
            - name: metrics
              containerPort: 2381
          startupProbe:
            tcpSocket:
              port: metrics
            periodSeconds: 1
            failureThreshold: 3600
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 30
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: etcd-data
              mountPath: /var/lib/etcd
      priorityClassName: critical
  volumeClaimTemplates:
    - metadata:
        name: etcd-data
        labels:
          app.kubernetes.io/name: etcd
          app.kubernetes.io/managed-by: template-reconciler
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
          kustomize.toolkit.fluxcd.io/prune: disabled
      spec:
        accessModes:
          - ReadWriteOnce
        resources:
          requests:
            storage: 8Gi
