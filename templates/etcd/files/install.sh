
# Gives the restored folder its name in one rename, which fails if there is data.
restored="restoring-$POD_NAME"
has_log "$restored" && [ -s "$restored/member/snap/db" ] || fail "the restored folder is incomplete"
source=$(cat /scratch/source)
echo "$TOKEN $source" >"$restored/member/restored"
sync
refusal=$(mv -T "$restored" data 2>&1) || rm -rf "$restored"
sync
[ -e data ] || fail "$refusal"
# An earlier attempt may have got this far.
read -r token source 2>/dev/null <data/member/restored || token=
# The first release's Job wrote the token without the part that names the source.
[ "$token" = "$TOKEN" ] || [ "$token" = "${TOKEN%@*}" ] || fail "the volume already holds data, which is never overwritten"
echo "$source" | tee /dev/termination-log
