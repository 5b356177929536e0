apiVersion: v1
kind: Secret
metadata:
  name: shop-password
  namespace: default
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    template-reconciler.dev/keep: "true"
  labels:
    template-reconciler.dev/owner-kind: database.postgres.example.com
    template-reconciler.dev/owner-name: shop
stringData:
  password: (generated)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shop-create-5a767dde
  namespace: default
  annotations:
    template-reconciler.dev/wave: "1"
    template-reconciler.dev/run-once: "true"
    template-reconciler.dev/recreate: "true"
  labels:
    template-reconciler.dev/owner-kind: database.postgres.example.com
    template-reconciler.dev/owner-name: shop
spec:
  ttlSecondsAfterFinished: 86400
  activeDeadlineSeconds: 1200
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: In
          values:
            - 9
  template:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: database.postgres.example.com
        template-reconciler.dev/owner-name: shop
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: psql
          image: postgres:17.10
          command:
            - sh
            - -c
            - |
              set -eu
              trap 'exit 1' INT TERM
              export PGUSER=postgres PGDATABASE=postgres PGCONNECT_TIMEOUT=5 PGTARGETSESSIONATTRS=primary
              until pg_isready; do sleep 1; done

              # psql quotes the variables, so none becomes SQL. The mark is the comment on what this resource has created.
              sql() {
                psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 --set=VERBOSITY=terse \
                  --set=name="$NAME" --set=mark="created by the Database $OWNER_UID" --set=unfinished="unfinished-$OWNER_UID"
              }
              strangers=$(sql <<'SQL'
              SELECT 'the database ' || datname FROM pg_database
              WHERE datname = :'name' AND shobj_description(oid, 'pg_database') IS DISTINCT FROM :'mark'
              UNION ALL
              SELECT 'the user ' || rolname FROM pg_roles
              WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') IS DISTINCT FROM :'mark'
              LIMIT 1
              SQL
              )
              if [ "$strangers" ]; then
                echo "$strangers exists, and this resource did not create it" >&2
                exit 9
              fi

              sql <<'SQL'
              -- The server would log a failed statement, with the password in it.
              SET log_statement = 'none';
              SET log_min_error_statement = 'panic';
              \getenv password PASSWORD

              BEGIN;
              SELECT format('CREATE ROLE %I LOGIN', :'name') WHERE NOT EXISTS
                (SELECT FROM pg_roles WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') = :'mark') \gexec
              COMMENT ON ROLE :"name" IS :'mark';
              ALTER ROLE :"name" PASSWORD :'password';
              COMMIT;

              -- CREATE DATABASE cannot share a transaction with the comment, so the database gets its name only with the mark.
              SELECT NOT EXISTS (SELECT FROM pg_database
                WHERE datname = :'name' AND shobj_description(oid, 'pg_database') = :'mark') AS is_missing \gset
              \if :is_missing
                DROP DATABASE IF EXISTS :"unfinished";
                CREATE DATABASE :"unfinished" OWNER :"name";
                BEGIN;
                REVOKE ALL ON DATABASE :"unfinished" FROM PUBLIC;
                COMMENT ON DATABASE :"unfinished" IS :'mark';
                ALTER DATABASE :"unfinished" RENAME TO :"name";
                COMMIT;
              \endif
              SQL
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: NAME
              value: shop
            - name: OWNER_UID
              value: (uid)
            - name: PGHOST
              value: db
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef:
                  name: db-superuser
                  key: password
            - name: PASSWORD
              valueFrom:
                secretKeyRef:
                  name: shop-password
                  key: password
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
