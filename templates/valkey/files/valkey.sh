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
