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
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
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
          image: docker.io/library/busybox:1.37
          command:
            - sh
            - -c
            - |
              # What the scripts that judge a member's volume share. Only `report` says what it holds: any other end is an error.
              set -eu
              set -o pipefail
              cd /var/lib/etcd

              fail() { echo "Error: $*" >&2; exit 1; }
              report() { echo "volume: $*" >/dev/termination-log; }
              has_log() { ls "$1"/member/wal/*.wal >/dev/null 2>&1; }
              # grep exits with 1 when nothing matches, and with 2 when it fails.
              matches() { grep "$@" || [ $? = 1 ]; }
              peer_urls() { tr -d '\000' | matches -F '"peerURLs"' | matches -o '"peerURLs":\["[^"]*'; }

              # Sets $files to every file but the storage's own and those of unfinished restores.
              list_files() {
                files=$(find . \( -path ./lost+found -o -path './.*' -o -path './restoring-*' \) -prune -o ! -type d -print 2>&1) ||
                  fail "cannot read the volume as user $(id -u): $(echo "$files" | grep -m 1 '^find:' | cut -c 7-200)"
                # Before etcd refuses to start on an empty folder, it makes a database there that names no member.
                for database in $(echo "$files" | matches '/member/snap/db$'); do
                  has_log "${database%/member/snap/db}" && continue
                  members=$(peer_urls <"$database") || fail "cannot read $database"
                  [ -n "$members" ] || files=$(echo "$files" | matches -Fvx "$database")
                done
              }

              # The gate: etcd starts only on this cluster's own data, or with a permit to start empty.
              refuse() { report "$1"; echo "$2"; exit 4; }
              cluster=${POD_NAME%-*}

              case ",${HELD_MEMBERS:-}," in *",$POD_NAME,"*) refuse held "This member has writes that the others lack, so it must not rejoin them." ;; esac

              if has_log data; then
                [ "$ETCD_INITIAL_CLUSTER_STATE" = existing ] || [ ! -e data/member/restored ] ||
                  fail "the volume holds a restored snapshot, but the cluster is starting empty"
                # etcd calls the peers that its data names. The file `owner` only saves looking them up again.
                owner=$(cat data/member/owner 2>/dev/null) || owner=
                if [ -z "$owner" ]; then
                  ours=".$cluster.$POD_NAMESPACE.svc:2380"
                  peers=$(head -q -c 262144 data/member/wal/*.wal | peer_urls) || fail "cannot read the log as user $(id -u)"
                  case "$peers" in *"$ours"*) ;; *)
                    if grep -qF "$ours" data/member/snap/db; then peers=$ours; else
                      peers="$peers$(peer_urls <data/member/snap/db)" || fail "cannot read the database as user $(id -u)"
                    fi ;;
                  esac
                  case "$peers" in
                    # A joiner that has not received anything yet.
                    "") exit 0 ;;
                    *"$ours"*)
                      owner="$POD_NAMESPACE/$cluster"
                      (echo "$owner" >data/member/owner.new && mv data/member/owner.new data/member/owner) 2>/dev/null || true ;;
                    *) owner=$(echo "$peers" | sed -n -E '1{s|.*//||; s|^[^.]+\.([^.]+)\.([^.]+)\.svc:2380.*|\2/\1|; s|[^A-Za-z0-9./:-].*||; p}') ;;
                  esac
                fi
                [ "$owner" = "$POD_NAMESPACE/$cluster" ] || refuse "belongs to $owner" "The data on the volume is that of $owner."
                exit 0
              fi

              list_files
              case "$files" in *./before-recovery/*) refuse "set aside" "A recovery has moved the data to before-recovery/." ;; esac
              case ",$ETCD_INITIAL_CLUSTER" in *",$POD_NAME="*) exit 0 ;; esac
              case "$files" in
                "") refuse empty "The volume holds no etcd data, and this member has no permit to start empty." ;;
                *./data/member/*) refuse damaged "The volume holds parts of etcd's data, but no log." ;;
                *) fail "the volume holds no data folder, but other files, such as $(echo "$files" | head -n 1)" ;;
              esac
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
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
            - name: HELD_MEMBERS
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: held-members
                  optional: true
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
