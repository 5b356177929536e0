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
