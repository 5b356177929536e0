
# Frees the room that failed attempts took. They are renamed first, so that none can be installed half deleted.
for attempt in /var/lib/etcd/restoring-*; do
  [ ! -e "$attempt" ] || { mv -T "$attempt" "$attempt.old" && rm -rf "$attempt.old"; }
done
