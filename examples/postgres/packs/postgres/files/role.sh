# Prints what this pod is. It fails if that is not known.
. /config/common.sh

if is_empty; then
  if [ -e /tmp/initialise ]; then echo initialising; else echo empty; fi
elif [ -e $HAND_OVER ]; then
  echo handing over
# A standby fetches a timeline's history when it begins to follow the new primary.
elif [ -s "$STANDBY" ] && read -r successor timeline <"$STANDBY" && [ ! -e "$PGDATA/pg_wal/$timeline.history" ]; then
  echo "waiting for $successor"
else
  sql <<'SQL'
SELECT CASE
  WHEN NOT pg_is_in_recovery() THEN 'primary'
  ELSE coalesce(
    (SELECT CASE WHEN latest_end_lsn - pg_last_wal_replay_lsn() < 16 * 2^20 THEN 'replica' ELSE 'syncing' END
     FROM pg_stat_wal_receiver WHERE status = 'streaming'),
    'disconnected')
END
SQL
fi
