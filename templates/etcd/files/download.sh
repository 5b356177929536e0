list_store
name=$(choose)
[ -n "$name" ] || fail "there is no snapshot '$SNAPSHOT' in ${STORE##*:}${LINEAGES:+ that this cluster took}"
has_folder() {
  rclone lsf --dirs-only "$1" >/scratch/folders 2>/scratch/errors || fail "cannot look for an archive: $(last_error)"
  grep -qFx "$2/" /scratch/folders
}
if [ "$SNAPSHOT" = latest ] && [ -n "${NOTICE_ARCHIVE:-}" ] && has_folder "$STORE" archive &&
  has_folder "$STORE/archive" "$(echo "$name" | cut -d - -f 2)"; then
  fail "an archive continues $name, so another Job takes over"
fi
rclone copyto "$STORE/$name" /scratch/snapshot.db 2>/scratch/errors || fail "cannot download $name: $(last_error)"
is_whole /scratch/snapshot.db || fail "$name is cut short or damaged, or is not from etcdctl snapshot save"
echo "$name" >/scratch/source
