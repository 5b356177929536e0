
has_log data || fail "the volume holds no running member's data, so the old data stays"
rm -rf before-recovery restoring-*
