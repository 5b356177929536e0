# With its data under another name, the old member cannot start, whatever happens to the reconciler.
set -eu
cd /var/lib/etcd
aside="before-recovery/$(echo "$START_TIME" | tr -d :-)"
if [ -d data ] && [ ! -d "$aside" ] && ! grep -qs "$START_TIME" data/member/restored; then
  mkdir -p before-recovery
  mv -T data "$aside"
  sync
fi
