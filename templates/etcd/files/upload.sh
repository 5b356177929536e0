is_whole /scratch/snapshot.db || fail "the snapshot that etcd sent is incomplete"
name="$(date -u +%Y%m%dT%H%M%SZ)-$LINEAGE-${POD_NAME##*-}.db"
upload="$STORE/$name.partial"
checksum=$(sha256sum </scratch/snapshot.db)
give_up() {
  reason="$1: $(last_error)"
  rclone deletefile "$upload" 2>/dev/null || true
  fail "$reason"
}
read_back() {
  stored=$(rclone cat "$upload" 2>/scratch/errors | sha256sum) || give_up "the upload cannot be read back"
  [ "$stored" = "$checksum" ] || give_up "what was stored differs from the snapshot"
}

rclone copyto /scratch/snapshot.db "$upload" 2>/scratch/errors || give_up "the upload failed"
read_back
rclone moveto "$upload" "$STORE/$name" 2>/scratch/errors || give_up "the upload cannot be renamed"
# A bucket renames by copying, and older backups are about to go on the strength of this one.
upload="$STORE/$name"
read_back
sync

# Only now, only this lineage's, and never the new one, whatever the clocks say. A failure here loses nothing.
(
  list_store
  backups_in "$LINEAGE" | grep -Fvx "$name" | sort -r | tail -n "+$KEEP" | while read -r old; do
    rclone deletefile "$STORE/$old"
  done
) || true
rclone delete --max-depth 1 --min-age 24h --include "*Z-$LINEAGE-*.db.partial" "$STORE" || true
finish "$name"
