# Goes before read-copy.sh, which waits until etcd serves the restored snapshot.
set -eu
set -o pipefail

fail() { echo "Error: etcd does not start on $(cat /scratch/source): see the log of replay" >&2; exit 1; }
report() { echo "$(cat /scratch/source) $*" >/dev/termination-log; }
