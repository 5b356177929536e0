# Fails unless each HOST:PORT in $PEERS takes a connection. A new pod's network rules can take a moment.
set -euf
for peer in $PEERS; do
  tries=0
  until nc -w 3 "${peer%:*}" "${peer##*:}" -e true 2>/dev/null; do
    tries=$((tries + 1))
    [ "$tries" -lt 4 ] || { echo "Error: no connection to the peer $peer" >&2; exit 1; }
    sleep 1
  done
done
