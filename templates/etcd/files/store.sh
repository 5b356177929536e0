# What the scripts that reach $STORE share. Their last line of output is their result or their error.
set -eu
set -o pipefail

fail() { echo "Error: $*" >&2; exit 1; }
finish() { echo "$*" | tee /dev/termination-log; }
last_error() { tail -n 1 /scratch/errors | sed 's/^[0-9/]* [0-9:]* [A-Z]* *: //' | cut -c 1-300; }
# grep exits with 1 when nothing matches, and with 2 when it fails.
matches() { grep "$@" || [ $? = 1 ]; }

# Backups' names sort by time. The argument is a pattern for the lineage.
backups_in() { matches -E "^[0-9]{8}T[0-9]{6}Z-$1-[a-z0-9]+\.db\$" /scratch/listing | sort; }

# A folder that is not there yet is empty. A bucket that is not there is a mistake.
list_store() {
  rclone lsf --files-only "$STORE" >/scratch/listing 2>/scratch/errors && return
  case "$?$STORE" in 3/*) ;; *) fail "cannot list the backups: $(last_error)" ;; esac
}

# Prints the name of the snapshot that $SNAPSHOT means, if there is one.
choose() {
  if [ "$SNAPSHOT" = latest ]; then backups_in "(${LINEAGES:-[0-9a-f]+})" | tail -n 1; else matches -Fx -- "$SNAPSHOT" /scratch/listing; fi
}

# etcd ends a snapshot with the SHA-256 of all before it.
is_whole() {
  size=$(stat -c %s "$1") && [ "$size" -gt 32 ] &&
    actual=$(head -c $((size - 32)) "$1" | sha256sum | cut -c 1-64) &&
    [ "$actual" = "$(tail -c 32 "$1" | od -A n -v -t x1 | tr -d ' \n')" ]
}
