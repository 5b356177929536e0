
# Only a copy is ever opened. What a finished recovery left behind is no survivor, but it is data.
list_files
done_before="before-recovery/$(echo "$LAST_DONE_TIME" | tr -d :-)"
newest=$(echo "$files" | matches '^\./before-recovery/' | cut -d / -f 2-3 | sort | tail -n 1)
others=$(echo "$files" | matches -v -e '^\./before-recovery/' -e '^$')
! is_rebuilt || others=$(echo "$others" | matches -v '^\./data/')
if [ -n "$newest" ] && [ "$newest" \> "$done_before" ]; then
  if has_log "$newest"; then cp -R "$newest" /scratch/data; else echo damaged >/scratch/no-data; fi
elif [ -n "$newest" ]; then
  echo "set aside" >/scratch/no-data
elif [ -n "$others" ]; then
  fail "the volume holds no data folder, but other files, such as $(echo "$others" | head -n 1)"
else
  echo empty >/scratch/no-data
fi
