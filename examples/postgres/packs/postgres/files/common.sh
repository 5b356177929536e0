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
