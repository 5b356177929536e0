
# The gate: etcd starts only on this cluster's own data, or with a permit to start empty.
refuse() { report "$1"; echo "$2"; exit 4; }
cluster=${POD_NAME%-*}

case ",${HELD_MEMBERS:-}," in *",$POD_NAME,"*) refuse held "This member has writes that the others lack, so it must not rejoin them." ;; esac

if has_log data; then
  [ "$ETCD_INITIAL_CLUSTER_STATE" = existing ] || [ ! -e data/member/restored ] ||
    fail "the volume holds a restored snapshot, but the cluster is starting empty"
  # etcd calls the peers that its data names. The file `owner` only saves looking them up again.
  owner=$(cat data/member/owner 2>/dev/null) || owner=
  if [ -z "$owner" ]; then
    ours=".$cluster.$POD_NAMESPACE.svc:2380"
    peers=$(head -q -c 262144 data/member/wal/*.wal | peer_urls) || fail "cannot read the log as user $(id -u)"
    case "$peers" in *"$ours"*) ;; *)
      if grep -qF "$ours" data/member/snap/db; then peers=$ours; else
        peers="$peers$(peer_urls <data/member/snap/db)" || fail "cannot read the database as user $(id -u)"
      fi ;;
    esac
    case "$peers" in
      # A joiner that has not received anything yet.
      "") exit 0 ;;
      *"$ours"*)
        owner="$POD_NAMESPACE/$cluster"
        (echo "$owner" >data/member/owner.new && mv data/member/owner.new data/member/owner) 2>/dev/null || true ;;
      *) owner=$(echo "$peers" | sed -n -E '1{s|.*//||; s|^[^.]+\.([^.]+)\.([^.]+)\.svc:2380.*|\2/\1|; s|[^A-Za-z0-9./:-].*||; p}') ;;
    esac
  fi
  [ "$owner" = "$POD_NAMESPACE/$cluster" ] || refuse "belongs to $owner" "The data on the volume is that of $owner."
  exit 0
fi

list_files
case "$files" in *./before-recovery/*) refuse "set aside" "A recovery has moved the data to before-recovery/." ;; esac
case ",$ETCD_INITIAL_CLUSTER" in *",$POD_NAME="*) exit 0 ;; esac
case "$files" in
  "") refuse empty "The volume holds no etcd data, and this member has no permit to start empty." ;;
  *./data/member/*) refuse damaged "The volume holds parts of etcd's data, but no log." ;;
  *) fail "the volume holds no data folder, but other files, such as $(echo "$files" | head -n 1)" ;;
esac
