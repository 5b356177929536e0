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
  initial-cluster: no-permit.0=https://demo-0.demo.default.svc:2380,no-permit.1=https://demo-1.demo.default.svc:2380,no-permit.2=https://demo-2.demo.default.svc:2380
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: demo-server
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  secretName: demo-issued-server
  secretTemplate:
    labels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
  issuerRef:
    group: cert-manager.io
    kind: ClusterIssuer
    name: internal
  duration: 2592000s
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  subject:
    organizations:
      - etcd
  dnsNames:
    - demo.default.svc
    - demo-0.demo.default.svc
    - demo-1.demo.default.svc
    - demo-2.demo.default.svc
    - demo-3.demo.default.svc
    - demo-4.demo.default.svc
    - demo-5.demo.default.svc
    - demo-6.demo.default.svc
    - demo-7.demo.default.svc
    - demo-8.demo.default.svc
    - demo-client.default.svc
    - demo.default.svc.cluster.local
    - demo-0.demo.default.svc.cluster.local
    - demo-1.demo.default.svc.cluster.local
    - demo-2.demo.default.svc.cluster.local
    - demo-3.demo.default.svc.cluster.local
    - demo-4.demo.default.svc.cluster.local
    - demo-5.demo.default.svc.cluster.local
    - demo-6.demo.default.svc.cluster.local
    - demo-7.demo.default.svc.cluster.local
    - demo-8.demo.default.svc.cluster.local
    - demo-client.default.svc.cluster.local
    - demo-client.default
    - demo-client
    - localhost
  ipAddresses:
    - "127.0.0.1"
  usages:
    - digital signature
    - server auth
    - client auth
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: demo-client
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  secretName: demo-issued-client
  secretTemplate:
    labels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
  issuerRef:
    group: cert-manager.io
    kind: ClusterIssuer
    name: internal
  duration: 2592000s
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  subject:
    organizations:
      - etcd
  uris:
    - urn:etcd-client:default:demo
  usages:
    - digital signature
    - client auth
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
apiVersion: batch/v1
kind: CronJob
metadata:
  name: demo-backup
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  schedule: 0 * * * *
  timeZone: Etc/UTC
  suspend: false
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
        template-reconciler.dev/owner-name: demo
        app.kubernetes.io/name: etcd
        app.kubernetes.io/managed-by: template-reconciler
        app.kubernetes.io/component: job
        etcd.template-reconciler.dev/task: backup
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
            template-reconciler.dev/owner-name: demo
            app.kubernetes.io/name: etcd
            app.kubernetes.io/managed-by: template-reconciler
            app.kubernetes.io/component: job
            etcd.template-reconciler.dev/task: backup
        spec:
          restartPolicy: Never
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
          initContainers:
            - name: reach
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdctl
                - endpoint
                - status
                - --command-timeout=20s
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: ETCDCTL_ENDPOINTS
                  value: https://demo-client.default.svc:2379
                - name: ETCDCTL_DIAL_TIMEOUT
                  value: 10s
                - name: ETCDCTL_CERT
                  value: /tls/client.crt
                - name: ETCDCTL_KEY
                  value: /tls/client.key
                - name: ETCDCTL_CACERT
                  value: /tls/ca.crt
                - name: ETCDCTL_USER
                  value: root
                - name: ETCDCTL_PASSWORD
                  valueFrom:
                    secretKeyRef:
                      name: demo-auth-in-use
                      key: password
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
                - name: tls
                  mountPath: /tls
            - name: snapshot
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdctl
                - snapshot
                - save
                - /scratch/snapshot.db
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: ETCDCTL_ENDPOINTS
                  value: https://demo-client.default.svc:2379
                - name: ETCDCTL_DIAL_TIMEOUT
                  value: 10s
                - name: ETCDCTL_CERT
                  value: /tls/client.crt
                - name: ETCDCTL_KEY
                  value: /tls/client.key
                - name: ETCDCTL_CACERT
                  value: /tls/ca.crt
                - name: ETCDCTL_USER
                  value: root
                - name: ETCDCTL_PASSWORD
                  valueFrom:
                    secretKeyRef:
                      name: demo-auth-in-use
                      key: password
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
                - name: tls
                  mountPath: /tls
            - name: check
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdutl
                - snapshot
                - status
                - /scratch/snapshot.db
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
          containers:
            - name: upload
              image: docker.io/rclone/rclone:1.73.3
              command:
                - sh
                - -c
                - |
                  # What the scripts that reach $STORE share. Their last line of output is their result or their error.
                  set -eu
                  set -o pipefail

                  fail() { echo "Error: $*" >&2; exit 1; }
                  finish() { echo "$*" | tee /dev/termination-log; }
                  last_error() { tail -n 1 /scratch/errors | sed 's/^[0-9/]* [0-9:]* [A-Z]* *: //' | cut -c 1-300; }
                  # grep exits with 1 when nothing matches, and with 2 when it fails.
                  matches() { grep "$@" || [ $? = 1 ]; }

                  # Backups' names sort by time. The argument is a pattern for the lineage.
                  backups_in() { matches -E "^[0-9]{8}T[0-9]{6}Z-$1-[a-z0-9]+\.db\$" /scratch/listing | sort; }

                  # A folder that is not there yet is empty. A bucket that is not there is a mistake.
                  list_store() {
                    rclone lsf --files-only "$STORE" >/scratch/listing 2>/scratch/errors && return
                    case "$?$STORE" in 3/*) ;; *) fail "cannot list the backups: $(last_error)" ;; esac
                  }

                  # Prints the name of the snapshot that $SNAPSHOT means, if there is one.
                  choose() {
                    if [ "$SNAPSHOT" = latest ]; then backups_in "(${LINEAGES:-[0-9a-f]+})" | tail -n 1; else matches -Fx -- "$SNAPSHOT" /scratch/listing; fi
                  }

                  # etcd ends a snapshot with the SHA-256 of all before it.
                  is_whole() {
                    size=$(stat -c %s "$1") && [ "$size" -gt 32 ] &&
                      actual=$(head -c $((size - 32)) "$1" | sha256sum | cut -c 1-64) &&
                      [ "$actual" = "$(tail -c 32 "$1" | od -A n -v -t x1 | tr -d ' \n')" ]
                  }
                  is_whole /scratch/snapshot.db || fail "the snapshot that etcd sent is incomplete"
                  name="$(date -u +%Y%m%dT%H%M%SZ)-$LINEAGE-${POD_NAME##*-}.db"
                  upload="$STORE/$name.partial"
                  checksum=$(sha256sum </scratch/snapshot.db)
                  give_up() {
                    reason="$1: $(last_error)"
                    rclone deletefile "$upload" 2>/dev/null || true
                    fail "$reason"
                  }
                  read_back() {
                    stored=$(rclone cat "$upload" 2>/scratch/errors | sha256sum) || give_up "the upload cannot be read back"
                    [ "$stored" = "$checksum" ] || give_up "what was stored differs from the snapshot"
                  }

                  rclone copyto /scratch/snapshot.db "$upload" 2>/scratch/errors || give_up "the upload failed"
                  read_back
                  rclone moveto "$upload" "$STORE/$name" 2>/scratch/errors || give_up "the upload cannot be renamed"
                  # A bucket renames by copying, and older backups are about to go on the strength of this one.
                  upload="$STORE/$name"
                  read_back
                  sync

                  # Only now, only this lineage's, and never the new one, whatever the clocks say. A failure here loses nothing.
                  (
                    list_store
                    backups_in "$LINEAGE" | grep -Fvx "$name" | sort -r | tail -n "+$KEEP" | while read -r old; do
                      rclone deletefile "$STORE/$old"
                    done
                  ) || true
                  rclone delete --max-depth 1 --min-age 24h --include "*Z-$LINEAGE-*.db.partial" "$STORE" || true
                  finish "$name"
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: RCLONE_CONFIG
                  value: /dev/null
                - name: TMPDIR
                  value: /scratch
                - name: HOME
                  value: /scratch
                - name: RCLONE_RETRIES
                  value: "1"
                - name: RCLONE_LOW_LEVEL_RETRIES
                  value: "3"
                - name: STORE
                  value: ":s3:backups/default/demo"
                - name: RCLONE_S3_PROVIDER
                  value: Other
                - name: RCLONE_S3_ENDPOINT
                  value: https://s3.example.com
                - name: RCLONE_S3_REGION
                  value: ""
                - name: RCLONE_S3_ENV_AUTH
                  value: "true"
                - name: RCLONE_S3_NO_CHECK_BUCKET
                  value: "true"
                - name: RCLONE_IGNORE_CHECKSUM
                  value: "true"
                - name: RCLONE_S3_USE_MULTIPART_ETAG
                  value: "false"
                - name: LINEAGE
                  value: "00000000"
                - name: KEEP
                  value: "24"
                - name: AWS_ACCESS_KEY_ID
                  valueFrom:
                    secretKeyRef:
                      name: s3
                      key: AWS_ACCESS_KEY_ID
                - name: AWS_SECRET_ACCESS_KEY
                  valueFrom:
                    secretKeyRef:
                      name: s3
                      key: AWS_SECRET_ACCESS_KEY
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
                  ephemeral-storage: 2305Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
          volumes:
            - name: scratch
              emptyDir: {}
            - name: tls
              secret:
                secretName: demo-tls-in-use
                defaultMode: 288
                items:
                  - key: ca.crt
                    path: ca.crt
                  - key: client.crt
                    path: client.crt
                  - key: client.key
                    path: client.key
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    release: prometheus
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    release: prometheus
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  groups:
    - name: etcd-demo
      rules:
        - alert: EtcdHasNoLeader
          expr: "(max(etcd_server_has_leader{namespace=\"default\", pod=~\"demo-[0-9]\"}) or vector(0)) == 0"
          for: 1m
          labels:
            severity: critical
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo has no leader.
        - alert: EtcdMemberDown
          expr: "sum(etcd_server_has_leader{namespace=\"default\", pod=~\"demo-[0-9]\"}) < 3"
          for: 10m
          labels:
            severity: warning
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo lacks a member.
        - alert: EtcdBackupFailing
          expr: "template_reconciler_etcd_backup_failing{namespace=\"default\", name=\"demo\"} == 1"
          for: 15m
          labels:
            severity: warning
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo is not being backed up.
        - alert: EtcdNearlyFull
          expr: "etcd_mvcc_db_total_size_in_bytes{namespace=\"default\", pod=~\"demo-[0-9]\"} / etcd_server_quota_backend_bytes{namespace=\"default\", pod=~\"demo-[0-9]\"} > 0.8"
          for: 10m
          labels:
            severity: warning
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo has used most of its quota.
        - alert: EtcdLeaderChangesOften
          expr: "increase(etcd_server_leader_changes_seen_total{namespace=\"default\", pod=~\"demo-[0-9]\"}[15m]) > 4"
          for: 5m
          labels:
            severity: warning
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo keeps changing its leader.
        - alert: EtcdDiskIsSlow
          expr: "histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{namespace=\"default\", pod=~\"demo-[0-9]\"}[5m])) > 0.5"
          for: 10m
          labels:
            severity: warning
            namespace: default
            etcd_cluster: demo
          annotations:
            summary: etcd default/demo waits long for its disk.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  podSelector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
  policyTypes:
    - Ingress
  ingress:
    - ports:
        - port: peer
      from:
        - podSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
              app.kubernetes.io/component: member
    - ports:
        - port: client
        - port: metrics
      from:
        - podSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: template-reconciler
          namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values:
                  - default
                  - template-reconciler
    - ports:
        - port: client
      from:
        - podSelector:
            matchLabels:
              app: shop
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
        etcd.template-reconciler.dev/trusted-cas: (the CAs in use)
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
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).demo.default.svc:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).demo.default.svc:2380
            - --cert-file=/etc/etcd/tls/tls.crt
            - --key-file=/etc/etcd/tls/tls.key
            - --trusted-ca-file=/etc/etcd/tls/ca.crt
            - --client-cert-auth=true
            - --peer-cert-file=/etc/etcd/tls/tls.crt
            - --peer-key-file=/etc/etcd/tls/tls.key
            - --peer-trusted-ca-file=/etc/etcd/tls/ca.crt
            - --peer-client-cert-auth=true
            - --peer-cert-allowed-hostname=demo.default.svc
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
            - name: ETCDCTL_ENDPOINTS
              value: https://$(POD_NAME).demo.default.svc:2379
            - name: ETCDCTL_CERT
              value: /etc/etcd/tls/tls.crt
            - name: ETCDCTL_KEY
              value: /etc/etcd/tls/tls.key
            - name: ETCDCTL_CACERT
              value: /etc/etcd/tls/ca.crt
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
            - name: etcd-tls
              mountPath: /etc/etcd/tls
              readOnly: true
      volumes:
        - name: etcd-tls
          projected:
            defaultMode: 288
            sources:
              - secret:
                  name: demo-tls-in-use
                  items:
                    - key: tls.crt
                      path: tls.crt
                    - key: tls.key
                      path: tls.key
              - downwardAPI:
                  items:
                    - path: ca.crt
                      fieldRef:
                        fieldPath: "metadata.annotations['etcd.template-reconciler.dev/trusted-cas']"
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
