
# Waits until the sidecar has replayed the copy's log, which may hold writes that its database does not.
if [ -e /scratch/no-data ]; then
  [ -z "${KEEP_DATABASE:-}" ] || fail "the survivor's volume is $(cat /scratch/no-data)"
  report "$(cat /scratch/no-data)"
  exit 0
fi
get() { (printf 'GET %s HTTP/1.0\r\n\r\n' "$2"; sleep 1) | nc -w 5 127.0.0.1 "$1" 2>/dev/null; }
metric() { sed -n "s/^$1 //p" /scratch/metrics; }
is_replayed() {
  get 2379 /metrics >/scratch/metrics && [ "$(metric etcd_server_is_leader)" = 1 ] &&
    committed=$(metric etcd_server_proposals_committed_total) && [ "${committed:-0}" != 0 ] &&
    [ "$(metric etcd_server_proposals_applied_total)" = "$committed" ]
}
waits=0
until is_replayed; do
  pidof etcd >/dev/null && [ ! -s /scratch/metrics ] || waits=$((waits + 1))
  [ "$waits" -lt 60 ] || fail "etcd cannot open a copy of this volume: see the log of replay"
done
# Prometheus' metrics are gathered in no order, so the revision is read once more.
get 2379 /metrics >/scratch/metrics
revision=$(metric etcd_debugging_mvcc_current_revision)

if [ -z "${KEEP_DATABASE:-}" ]; then
  cluster=$(get 2380 /members | tr -d '\r' | sed -n 's/^X-Etcd-Cluster-I[dD]: //p')
  position=$([ ! -e /scratch/position ] || sed 's/^cluster [0-9a-f]*//' /scratch/position)
  report "revision $revision cluster $cluster$position"
  exit 0
fi
# Only a clean stop is sure to write all to the database. When the sidecar restarts, it finds no folder.
process=$(pidof etcd)
kill "$process"
mv /scratch/data /scratch/replayed
while [ -e "/proc/$process/exe" ]; do sleep 1; done
mv /scratch/replayed/member/snap/db /scratch/snapshot.db
echo survivor >/scratch/source
