apiVersion: batch/v1
kind: Job
metadata:
  name: shop-drop
  namespace: default
  annotations:
    template-reconciler.dev/on-delete: "true"
  labels:
    template-reconciler.dev/owner-kind: database.postgres.example.com
    template-reconciler.dev/owner-name: shop
spec:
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
              sql <<'SQL'
              DROP DATABASE IF EXISTS :"unfinished";
              SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database
              WHERE datname = :'name' AND shobj_description(oid, 'pg_database') = :'mark' \gexec
              SELECT format('DROP ROLE %I', rolname) FROM pg_roles
              WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') = :'mark' \gexec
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Database/shop
held: {}
prunes: true
status: {}
