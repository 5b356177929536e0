# Only a copy is ever opened.
newest=$(ls before-recovery/*/member/wal/*.wal 2>/dev/null | tail -n 1 | cut -d / -f 1-2)
# What a finished recovery left behind is no survivor.
if [ "$newest" \> "before-recovery/$(echo "$LAST_DONE_TIME" | tr -d :-)" ]; then cp -R "$newest" /scratch/data; else touch /scratch/empty; fi
