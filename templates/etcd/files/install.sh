# Gives the restored folder its name in one rename, which fails if there is data.
set -eu
cd /var/lib/etcd
echo "$TOKEN $(cat /scratch/source)" >"restoring-$POD_NAME/member/restored"
sync
mv -T "restoring-$POD_NAME" data 2>/dev/null || rm -rf "restoring-$POD_NAME"
sync
# An earlier attempt may have got this far.
read -r token source 2>/dev/null <data/member/restored || token=
[ "$token" = "$TOKEN" ] || { echo "Error: the volume already holds data, which is never overwritten"; exit 1; }
echo "$source" | tee /dev/termination-log
