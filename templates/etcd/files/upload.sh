is_whole /scratch/snapshot.db || fail "the snapshot that etcd sent is incomplete"
name="$(date -u +%Y%m%dT%H%M%SZ)-$LINEAGE-${POD_NAME##*-}.db"
partial="$STORE/$name.partial"
give_up() {
  reason="$1: $(last_error)"
  rclone deletefile "$partial" 2>/dev/null || true
  fail "$reason"
}

rclone copyto /scratch/snapshot.db "$partial" 2>/scratch/errors || give_up "the upload failed"
stored=$(rclone cat "$partial" 2>/scratch/errors | sha256sum) || give_up "the upload cannot be read back"
[ "$stored" = "$(sha256sum </scratch/snapshot.db)" ] || give_up "what was stored differs from the snapshot"
rclone moveto "$partial" "$STORE/$name" 2>/scratch/errors || give_up "the upload cannot be renamed"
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
