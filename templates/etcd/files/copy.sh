# Only a copy is ever opened.
newest=$(ls before-recovery/*/member/wal/*.wal 2>/dev/null | tail -n 1 | cut -d / -f 1-2)
if [ -n "$newest" ]; then cp -R "$newest" /scratch/data; else touch /scratch/empty; fi
