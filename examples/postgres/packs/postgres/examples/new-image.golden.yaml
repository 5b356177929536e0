apiVersion: v1
kind: Secret
metadata:
  name: db-superuser
  namespace: default
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    template-reconciler.dev/keep: "true"
  labels:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
stringData:
  password: (generated)
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: db-config
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
data:
  common.sh: |
    set -eu
    export LC_ALL=C

    # A data folder is built here and then renamed, so $PGDATA is either whole or absent.
    UNFINISHED=/data/unfinished
    # Holds the successor's name while the primary is asked to hand over.
    HAND_OVER=/tmp/hand-over
    # Makes PostgreSQL a standby. A primary that hands over notes its successor and the next timeline in it.
    STANDBY=$PGDATA/standby.signal

    # Runs the statements on stdin.
    sql() {
      PGOPTIONS=-cstatement_timeout=10s psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 "$@"
    }

    # False also for a volume that cannot be read, or that holds something unknown.
    is_empty() {
      entries=$(ls -A /data) || return 1
      ! printf %s "$entries" | grep -qvxF -e lost+found -e unfinished
    }

    # has_replayed POD LSN SECONDS: waits until that standby has replayed the record at that place.
    has_replayed() {
      deadline=$(($(date +%s) + $3))
      until [ "$(echo "SELECT pg_is_in_recovery() AND pg_last_wal_replay_lsn() > :'lsn'" |
        sql --host="$1.$SERVICE-pods" --set=lsn="$2")" = t ]; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 1
      done
    }
  run.sh: |
    # The container's main process, and the only script that changes the volume.
    . /config/common.sh

    PRIMARY="host=$SERVICE target_session_attrs=primary connect_timeout=5"
    stopping=
    # The official image stops with SIGINT.
    trap stopping=yes INT TERM

    initialise() {
      printf '%s\n' "$PGPASSWORD" | initdb --pgdata=$UNFINISHED --username=postgres --pwfile=/dev/stdin \
        --auth=scram-sha-256 --encoding=UTF8 --locale=C --data-checksums --no-instructions
    }

    copy_the_primary() {
      pg_basebackup --pgdata=$UNFINISHED --dbname="$PRIMARY" --checkpoint=fast --no-password &&
        touch $UNFINISHED/standby.signal && sync $UNFINISHED/standby.signal $UNFINISHED
    }

    # An empty volume does not show that the others are empty too, so only a step can ask for initdb.
    fill_the_volume() {
      rm -rf $UNFINISHED
      if [ -e /tmp/initialise ]; then
        initialise
      elif ! copy_the_primary; then
        sleep 1
        return
      fi
      mv $UNFINISHED "$PGDATA"
      sync /data
    }

    serve() {
      # Kubernetes may have opened the folder to the group, which PostgreSQL refuses.
      chmod 700 "$PGDATA"
      postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c hba_file=/config/pg_hba.conf \
        -c primary_conninfo="$PRIMARY" -c wal_keep_size=1GB -c wal_retrieve_retry_interval=1s &
      server=$!
      while kill -0 $server 2>/dev/null; do
        # A fast shutdown ends all sessions, and then sends the rest of the log to the standbys.
        if [ "$stopping" ] || [ -e $HAND_OVER ]; then kill -INT $server 2>/dev/null || true; fi
        sleep 1 || true
      done
      wait $server
    }

    control() {
      pg_controldata | sed -n "s/^$1: *//p"
    }

    # The shutdown checkpoint is the log's last record. Unless the successor has it, this pod stays the primary.
    step_down() {
      successor=$(cat $HAND_OVER)
      if [ "$(control 'Database cluster state')" = "shut down" ] &&
        has_replayed "$successor" "$(control 'Latest checkpoint location')" 60; then
        timeline=$(control "Latest checkpoint's TimeLineID")
        printf '%s %08X\n' "$successor" $((timeline + 1)) >"$STANDBY.new"
        sync "$STANDBY.new"
        mv "$STANDBY.new" "$STANDBY"
        sync "$PGDATA"
      fi
    }

    until [ "$stopping" ]; do
      if [ -f "$PGDATA/PG_VERSION" ]; then
        rm -f /tmp/initialise
        if [ -e $HAND_OVER ]; then
          [ -e "$STANDBY" ] || step_down
          rm $HAND_OVER
        fi
        serve
      elif is_empty; then
        fill_the_volume
      else
        echo "/data is neither empty nor has it a data folder, so it is left as it is" >&2
        exit 1
      fi
    done
  role.sh: |
    # Prints what this pod is. It fails if that is not known.
    . /config/common.sh

    if is_empty; then
      if [ -e /tmp/initialise ]; then echo initialising; else echo empty; fi
    elif [ -e $HAND_OVER ]; then
      echo handing over
    # A standby fetches a timeline's history when it begins to follow the new primary.
    elif [ -s "$STANDBY" ] && read -r successor timeline <"$STANDBY" && [ ! -e "$PGDATA/pg_wal/$timeline.history" ]; then
      echo "waiting for $successor"
    else
      sql <<'SQL'
    SELECT CASE
      WHEN NOT pg_is_in_recovery() THEN 'primary'
      ELSE coalesce(
        (SELECT CASE WHEN latest_end_lsn - pg_last_wal_replay_lsn() < 16 * 2^20 THEN 'replica' ELSE 'syncing' END
         FROM pg_stat_wal_receiver WHERE status = 'streaming'),
        'disconnected')
    END
    SQL
    fi
  hand-over.sh: |
    # Asks run.sh to stop this primary in favour of the pod $1, and waits for the outcome.
    . /config/common.sh

    if [ ! -e "$STANDBY" ] && [ ! -e $HAND_OVER ]; then
      # The checkpoint shortens the shutdown. It is also a record that the successor must replay while clients still write.
      lsn=$(echo "SET statement_timeout = '5min'; CHECKPOINT; SELECT checkpoint_lsn FROM pg_control_checkpoint()" | sql)
      if ! has_replayed "$1" "$lsn" 60 2>/dev/null; then
        echo "$1 cannot be reached or does not catch up, so the primary was not stopped" >&2
        exit 1
      fi
      echo "$1" >$HAND_OVER.$$
      mv $HAND_OVER.$$ $HAND_OVER
    fi
    while [ -e $HAND_OVER ]; do sleep 1; done
    if [ ! -e "$STANDBY" ]; then
      echo "$1 has not confirmed the last write, so this pod stays the primary" >&2
      exit 1
    fi
  pg_hba.conf: |
    local all         all          trust
    host  all         all      all scram-sha-256
    host  replication postgres all scram-sha-256
---
apiVersion: v1
kind: Service
metadata:
  name: db-pods
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
  ports:
    - name: postgres
      port: 5432
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
spec:
  replicas: 3
  serviceName: db-pods
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: postgres.postgres.example.com
      template-reconciler.dev/owner-name: db
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: postgres.postgres.example.com
        template-reconciler.dev/owner-name: db
      annotations:
        checksum/config: ccd9e211a451eb9a
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: postgres.postgres.example.com
              template-reconciler.dev/owner-name: db
      containers:
        - name: postgres
          image: postgres:17.10
          command:
            - sh
            - /config/run.sh
          env:
            - name: SERVICE
              value: db
            - name: PGDATA
              value: /data/pgdata
            - name: PGHOST
              value: /tmp
            - name: PGUSER
              value: postgres
            - name: PGCONNECT_TIMEOUT
              value: "5"
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef:
                  name: db-superuser
                  key: password
          ports:
            - name: postgres
              containerPort: 5432
          readinessProbe:
            exec:
              command:
                - pg_isready
                - --timeout=10
            periodSeconds: 3
            timeoutSeconds: 15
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
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: db-config
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes:
          - ReadWriteOnce
        resources:
          requests:
            storage: 4Gi
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
spec:
  ports:
    - name: postgres
      port: 5432
  selector:
    template-reconciler.dev/owner-kind: postgres.postgres.example.com
    template-reconciler.dev/owner-name: db
    statefulset.kubernetes.io/pod-name: db-1
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Postgres/db
held: {}
prunes: true
status: {}
steps:
  - restart db-2
  - restart db-1
  - db-0 hands over to db-1
  - promote db-1
  - restart db-0
