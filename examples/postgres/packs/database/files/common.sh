set -eu
trap 'exit 1' INT TERM
export PGUSER=postgres PGDATABASE=postgres PGCONNECT_TIMEOUT=5 PGTARGETSESSIONATTRS=primary
until pg_isready; do sleep 1; done

# psql quotes the variables, so none becomes SQL. The mark is the comment on what this resource has created.
sql() {
  psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 --set=VERBOSITY=terse \
    --set=name="$NAME" --set=mark="created by the Database $OWNER_UID" --set=unfinished="unfinished-$OWNER_UID"
}
