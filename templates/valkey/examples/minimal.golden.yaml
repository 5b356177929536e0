apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: default
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    template-reconciler.dev/keep: "true"
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
stringData:
  password: (generated)
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
data:
  valkey.sh: |
    # Runs the function that its first argument names. The password is in VALKEYCLI_AUTH.
    #
    # A server always starts as a replica of nobody, which Sentinel may not promote until it has copied a primary.
    # So a pod that restarts, or has lost its data, is never a second primary, and no replica copies from it.
    set -u
    case $1 in state | get_config | is_ready) patience=10 ;; *) patience=60 ;; esac

    server() { timeout $patience valkey-cli -e "$@"; }
    sentinel() { server -p 26379 "$@"; }
    fail() { echo "$*" >&2; exit 1; }
    has() { case $info in *"$1"*) ;; *) return 1 ;; esac; }
    values() { echo "$view" | sed -n "/^$1\$/{n;p;}"; }
    quoted_password() { echo "\"$(printf %s "$VALKEYCLI_AUTH" | sed 's/["\\]/\\&/g')\""; }

    # Sets info to what the server says, view to what its Sentinel says, and primary to the pod which that names.
    look() {
      info=$(server info replication persistence keyspace) || return
      view=$(printf 'sentinel %s %s\n' get-primary-addr-by-name "$NAME" primary "$NAME" replicas "$NAME" sentinels "$NAME" |
        sed '$a info sentinel' | sentinel 2>/dev/null)
      case $view in "$NAME"-*) primary=${view%%.*} ;; *) primary= ;; esac
    }
    is_primary() { has role:master; }
    is_in_sync() { has master_link_status:up && has "master_host:$primary."; }
    is_switching() { ! has master_failover_state:no-failover || values flags | grep -q failover_in_progress; }
    # master_down is a peer's last vote, which stays when the primary returns without a failover.
    has_flags() { values flags | sed 's/,master_down//' | grep -q ,; }
    is_tilted() { case $view in *sentinel_tilt:1*) ;; *) return 1 ;; esac; }

    run_server() {
      printf '%s\n' "$@" "include /config/live.conf" "dir /data" "appendonly yes" 'save ""' "repl-diskless-sync-delay 0" \
        "requirepass $(quoted_password)" "primaryauth $(quoted_password)" "replica-announce-ip $POD.$DOMAIN" \
        "replicaof 127.0.0.1 1" "replica-priority 0" "replica-serve-stale-data no" > /run/valkey/valkey.conf
      # The shell stays as process 1, to reap what `timeout` leaves behind.
      valkey-server /run/valkey/valkey.conf &
      pid=$!
      trap 'kill $pid' TERM
      { join; drop_misled_clients; } >/dev/null 2>&1 &
      wait $pid || wait $pid
    }

    join() {
      until look && { is_primary || is_in_sync; } && server config set replica-priority 100; do
        if [ "${primary:-$POD}" != "$POD" ] && ! has "master_host:$primary." && [ "$(values flags | head -n 1)" = master ]; then
          server -h "$primary.$DOMAIN" role | grep -qx master && server replicaof "$primary.$DOMAIN" 6379
        fi
        sleep 1
      done
    }

    # A client that connected just before the Service moved would otherwise stay on the old primary for good.
    drop_misled_clients() {
      seen=
      while sleep 5; do
        refused=$(server info errorstats | grep READONLY) && [ "$refused" != "$seen" ] || continue
        seen=$refused
        server client kill id $(server client list type normal | sed -n '/ name=sentinel-/!s/^id=\([0-9]*\).*/\1/p')
      done
    }

    # It keeps what it has learnt. A new one begins with the first pod, and the others tell it of any later election.
    run_sentinel() {
      file=/data/sentinel.conf
      learnt="sentinel monitor $NAME $NAME-0.$DOMAIN 6379 2"
      if [ -e $file ]; then
        learnt=$(grep -E '^sentinel (monitor|myid|[a-z]*-epoch|known-[a-z]*) ' $file) || fail "$file is damaged: delete it"
      fi
      # A copy of the volume in another namespace must not join the original.
      printf '%s\n' "$learnt" | sed "s/\( $NAME-[0-9]*\)\.[^ ]* /\1.$DOMAIN /" > $file.new &&
        printf '%s\n' "requirepass $(quoted_password)" "sentinel auth-pass $NAME $(quoted_password)" \
          "sentinel resolve-hostnames yes" "sentinel announce-hostnames yes" "sentinel announce-ip $POD.$DOMAIN" \
          "sentinel down-after-milliseconds $NAME $1" "sentinel failover-timeout $NAME 30000" >> $file.new &&
        sync $file.new && mv $file.new $file && exec valkey-server $file --sentinel
    }

    # A single pod is ready before it is promoted, as its restart must end before the next step can do that.
    is_ready() {
      info=$(server info replication) || return
      is_primary || has master_link_status:up || { look && [ "$primary $(values num-slaves)" = "$POD 0" ]; }
    }

    state() {
      look || exit
      if is_primary; then role=primary
      elif has loading:1; then role=loading
      elif has master_link_status:up || has master_sync_in_progress:1; then role=syncing
      elif ! has slave_priority:0; then role="cut off from the primary"
      elif has :keys=; then role=waiting
      else role=empty
      fi
      is_in_sync && ! has slave_priority:0 && role=replica
      if is_switching || grep -qs 'take_ove[r]' /proc/[0-9]*/cmdline; then verdict="is switching over"
      elif [ -z "$primary" ]; then verdict="does not answer"
      elif is_tilted; then verdict="was held up, and does not act for now"
      elif is_primary && [ "$primary" != "$POD" ]; then verdict="takes $primary for the primary"
      elif has_flags || values slave-priority | grep -qx 0 || ! values ip | grep -q "^$POD\." ||
        [ "$(values num-slaves)" != "$(values num-other-sentinels)" ]; then verdict="does not see every pod in order"
      else verdict=ready
      fi
      last=$(values ip | sed 's/\..*//; s/.*-//' | sort -n | tail -n 1)
      printf '%s\n' "role=$role" "primary=$primary" "epoch=$(values config-epoch)" "size=$((${last:-0} + 1))" "sentinel=$verdict"
    }

    get_config() { pairs=$(server config get "$@") && echo "$pairs" | sed 'N;s/\n/=/'; }
    set_config() {
      for pair; do shift; set -- "$@" "${pair%%=*}" "${pair#*=}"; done
      server config set "$@"
    }
    forget() { sentinel sentinel reset "$NAME"; }
    require_primary() { look && is_primary && ! is_switching || fail "$POD is no longer the primary"; }

    # Sentinel takes no target, but chooses the lowest priority. The arguments are the present primary and the mode.
    elect() {
      look || exit
      is_primary && exit
      before=100 && has slave_priority:0 && before=0
      trap '' HUP PIPE
      trap 'look && is_primary && before=100; server config set replica-priority $before >/dev/null' EXIT
      server config set replica-priority 1 >/dev/null || exit
      old=$1 tries=120 was_chosen=
      shift
      # An election that came to nothing has not touched the primary, so it may be held again.
      until look && is_primary; do
        if is_switching; then
          values flags | grep -q promoted && was_chosen=yes
        elif [ "$was_chosen" ] || [ "${primary:-$old}" != "$old" ]; then
          fail "Sentinel gave up, and $primary is the primary: see the log of the container sentinel in $POD"
        elif ! is_tilted && echo "$view" | tr '\n' ' ' | sed 's/ name /\n/g' | grep -q "^$POD\..* flags slave .* slave-priority 1 "; then
          sentinel sentinel failover "$NAME" "$@" >/dev/null 2>&1
        fi
        [ $((tries -= 1)) -gt 0 ] || fail "Sentinel does not promote $POD: see the log of its container sentinel"
        sleep 1
      done
    }

    # The primary holds back writes until this pod has them all. A plain failover would lose some.
    take_over() { elect "$1" coordinated; }
    promote() {
      look || exit
      if [ "$primary" = "$POD" ]; then server replicaof no one; else elect "$primary"; fi
    }

    "$@"
  live.conf: |
    appendfsync "everysec"
    loglevel "notice"
    maxclients "10000"
    maxmemory "0"
    maxmemory-policy "noeviction"
    min-replicas-max-lag "10"
    min-replicas-to-write "0"
    notify-keyspace-events ""
    repl-backlog-size "10485760"
    timeout "0"
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  selector:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
    statefulset.kubernetes.io/pod-name: db-0
  publishNotReadyAddresses: true
  ports:
    - name: valkey
      port: 6379
---
apiVersion: v1
kind: Service
metadata:
  name: db-sentinel
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  selector:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
  publishNotReadyAddresses: true
  ports:
    - name: sentinel
      port: 26379
---
apiVersion: v1
kind: Service
metadata:
  name: db-0
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  selector:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
    statefulset.kubernetes.io/pod-name: db-0
  publishNotReadyAddresses: true
  ports:
    - name: valkey
      port: 6379
    - name: sentinel
      port: 26379
---
apiVersion: v1
kind: Service
metadata:
  name: db-1
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  selector:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
    statefulset.kubernetes.io/pod-name: db-1
  publishNotReadyAddresses: true
  ports:
    - name: valkey
      port: 6379
    - name: sentinel
      port: 26379
---
apiVersion: v1
kind: Service
metadata:
  name: db-2
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  selector:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
    statefulset.kubernetes.io/pod-name: db-2
  publishNotReadyAddresses: true
  ports:
    - name: valkey
      port: 6379
    - name: sentinel
      port: 26379
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  replicas: 3
  serviceName: db-sentinel
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
      template-reconciler.dev/owner-name: db
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
        template-reconciler.dev/owner-name: db
      annotations:
        checksum/script: 6138f71ec17fed70dc6b5afe5ff6f88f797376f77cd7e84e2e780eb1399a0038
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      dnsConfig:
        options:
          - name: ndots
            value: "2"
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
              template-reconciler.dev/owner-name: db
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
              template-reconciler.dev/owner-name: db
      containers:
        - name: valkey
          command:
            - sh
            - /config/valkey.sh
            - run_server
            - databases 16
            - io-threads 1
            - tcp-backlog 511
          image: docker.io/valkey/valkey:9.0.3-alpine
          env:
            - name: NAME
              value: db
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: DOMAIN
              value: $(NAMESPACE).svc.cluster.local
            - name: VALKEYCLI_AUTH
              valueFrom:
                secretKeyRef:
                  name: db
                  key: password
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: data
              mountPath: /data
            - name: config
              mountPath: /config
            - name: run
              mountPath: /run/valkey
          resources: {}
          ports:
            - name: valkey
              containerPort: 6379
          readinessProbe:
            exec:
              command:
                - sh
                - /config/valkey.sh
                - is_ready
            periodSeconds: 5
            timeoutSeconds: 15
        - name: sentinel
          command:
            - sh
            - /config/valkey.sh
            - run_sentinel
            - "10000"
          image: docker.io/valkey/valkey:9.0.3-alpine
          env:
            - name: NAME
              value: db
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: DOMAIN
              value: $(NAMESPACE).svc.cluster.local
            - name: VALKEYCLI_AUTH
              valueFrom:
                secretKeyRef:
                  name: db
                  key: password
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: data
              mountPath: /data
            - name: config
              mountPath: /config
            - name: run
              mountPath: /run/valkey
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
          ports:
            - name: sentinel
              containerPort: 26379
          startupProbe:
            exec:
              command:
                - valkey-cli
                - "-e"
                - -p
                - "26379"
                - sentinel
                - debug
                - info-period
                - "3000"
                - tilt-period
                - "9000"
            periodSeconds: 2
            timeoutSeconds: 15
            failureThreshold: 150
      volumes:
        - name: config
          configMap:
            name: db
        - name: run
          emptyDir:
            medium: Memory
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes:
          - ReadWriteOnce
        resources:
          requests:
            storage: 1Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
    template-reconciler.dev/owner-name: db
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: valkey.valkey.template-reconciler.dev
      template-reconciler.dev/owner-name: db
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Valkey/db
held: {}
prunes: true
status:
  endpoint: db.default.svc:6379
  replicas: 3
  readyReplicas: 3
steps:
  - record the size of 3
