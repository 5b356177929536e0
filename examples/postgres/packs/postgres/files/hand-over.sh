# Asks run.sh to stop this primary in favour of the pod $1, and waits for the outcome.
. /config/common.sh

if [ ! -e "$STANDBY" ] && [ ! -e $HAND_OVER ]; then
  # The checkpoint shortens the shutdown. It is also a record that the successor must replay while clients still write.
  lsn=$(echo "SET statement_timeout = '5min'; CHECKPOINT; SELECT checkpoint_lsn FROM pg_control_checkpoint()" | sql)
  if ! has_replayed "$1" "$lsn" 60 2>/dev/null; then
    echo "$1 cannot be reached or does not catch up, so the primary was not stopped" >&2
    exit 1
  fi
  echo "$1" >$HAND_OVER.$$
  mv $HAND_OVER.$$ $HAND_OVER
fi
while [ -e $HAND_OVER ]; do sleep 1; done
if [ ! -e "$STANDBY" ]; then
  echo "$1 has not confirmed the last write, so this pod stays the primary" >&2
  exit 1
fi
