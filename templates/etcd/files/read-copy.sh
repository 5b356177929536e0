# Waits until the sidecar has replayed the copy's log, which may hold writes that its database does not.
set -eu
[ ! -e /scratch/empty ] || { echo empty | tee /dev/termination-log; exit "$EXIT_IF_EMPTY"; }
metrics() { (printf 'GET /metrics HTTP/1.0\r\n\r\n'; sleep 1) | nc -w 5 127.0.0.1 2379 2>/dev/null; }
waits=0
until metrics >/scratch/metrics && grep -q '^etcd_server_has_leader 1' /scratch/metrics; do
  pidof etcd >/dev/null || waits=$((waits + 1))
  [ "$waits" -lt 30 ] || { echo "Error: etcd cannot open a copy of this volume: see the log of replay"; exit 1; }
done
# By now etcd has committed its batch. While it is stopped, its file cannot change under the copy.
metrics >/scratch/metrics
kill -STOP "$(pidof etcd)"
cp /scratch/data/member/snap/db /scratch/snapshot.db
kill -CONT "$(pidof etcd)"
echo survivor >/scratch/source
sed -n 's/^etcd_debugging_mvcc_current_revision/revision/p' /scratch/metrics | tee /dev/termination-log
