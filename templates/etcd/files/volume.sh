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
