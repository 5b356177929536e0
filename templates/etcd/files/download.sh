list_store
name=$(choose)
[ -n "$name" ] || fail "there is no snapshot '$SNAPSHOT' in ${STORE##*:}${LINEAGES:+ that this cluster took}"
rclone copyto "$STORE/$name" /scratch/snapshot.db 2>/scratch/errors || fail "cannot download $name: $(last_error)"
is_whole /scratch/snapshot.db || fail "$name is cut short or damaged, or is not from etcdctl snapshot save"
echo "$name" >/scratch/source
