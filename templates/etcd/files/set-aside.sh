
# With its data under another name, the old member cannot start, whatever happens to the reconciler.
aside="before-recovery/$(echo "$START_TIME" | tr -d :-)"
is_rebuilt() { grep -qsF "$START_TIME" data/member/restored; }
if [ -e data ] && ! is_rebuilt; then
  mkdir -p before-recovery
  mv -T data "$aside" || fail "cannot move the data to $aside"
  sync
fi
