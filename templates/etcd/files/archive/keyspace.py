"""etcd's keys at one revision: a snapshot's, with changes applied, and written as a snapshot again.

No etcd runs meanwhile. So each key keeps its revisions and version, a transaction may have any size, no
password is needed, and no lease can expire.
"""

import sqlite3
from base64 import b64decode
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from . import bolt, snapshots
from .segments import Change
from .snapshots import CREATED, KEY, KEYS, LEASE, LEASES, META, MODIFIED, REVISION, VALUE, VERSION

# For a lease that had ended before the archiver could ask about it.
_DEFAULT_TTL = 60


def _entry(key: bytes, put: Change) -> bytes:
    """As etcd stores it."""
    return snapshots.encode(
        {
            KEY: key,
            CREATED: put["created"],
            MODIFIED: put["revision"],
            VERSION: put["version"],
            VALUE: b64decode(put["value"]),
            LEASE: put.get("lease", 0),
        }
    )


class Keyspace:
    def __init__(self, snapshot: Path, scratch_file: Path) -> None:
        scratch_file.unlink(missing_ok=True)
        # On disk, so that memory does not grow with the database.
        self._keys = sqlite3.connect(scratch_file)
        self._keys.executescript("""
            pragma journal_mode = off;
            pragma synchronous = off;
            pragma cache_size = -16000;
            create table keys (key blob primary key, created, version, lease, ttl, revision, entry);
        """)
        with snapshots.opened(snapshot) as database:
            self.revision, self._page_size = snapshots.revision_of(database), database.page_size
            self._others = {name: dict(database.items(name)) for name in database.buckets if name != KEYS}
            self._load(database.items(KEYS))
        self._place = 0

    def _load(self, history: Iterable[bolt.Item]) -> None:
        for revision, entry in history:
            fields = snapshots.decode(entry)
            if len(revision) > REVISION.size:
                self._keys.execute("delete from keys where key = ?", [fields[KEY]])
            # A restore that raises the revision leaves an entry without a key.
            elif KEY in fields:
                row = [fields[KEY], fields[CREATED], fields[VERSION], fields.get(LEASE, 0), revision, entry]
                self._keys.execute("replace into keys values (?, ?, ?, ?, null, ?, ?)", row)

    def results_from(self, changes: Iterable[Change], first: int) -> bool:
        """Whether these changes, from the revision `first` to the present one, left the keys as they are."""
        last = {b64decode(item["key"]): item for item in changes if item["revision"] <= self.revision}
        since = REVISION.pack(first, b"_", 0)
        changed = dict(self._keys.execute("select key, entry from keys where revision >= ?", [since]))
        deleted = (key for key, change in last.items() if "value" not in change)
        is_left = any(
            self._keys.execute("select 1 from keys where key = ?", [key]).fetchone() for key in deleted
        )
        return not is_left and changed == {
            key: _entry(key, item) for key, item in last.items() if "value" in item
        }

    def apply(self, change: Change) -> bool:
        """False if the key was not as the change implies, so that the two are not of one history."""
        revision, key = change["revision"], b64decode(change["key"])
        self._place = self._place + 1 if revision == self.revision else 0
        if "value" not in change:
            changed = self._keys.execute("delete from keys where key = ?", [key]).rowcount
        else:
            changed = self._put(key, change)
        is_next, self.revision = revision - self.revision in (0, 1), revision
        return is_next and changed == 1

    def _put(self, key: bytes, change: Change) -> int:
        place, version = REVISION.pack(change["revision"], b"_", self._place), change["version"]
        row = [
            key,
            change["created"],
            version,
            change.get("lease", 0),
            change.get("ttl"),
            place,
            _entry(key, change),
        ]
        statement = (
            "insert or ignore into keys values (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
            if version == 1
            else "update keys set version = ?3, lease = ?4, ttl = ?5, revision = ?6, entry = ?7"
            " where key = ?1 and created = ?2 and version = ?3 - 1"
        )
        return self._keys.execute(statement, row).rowcount

    def write(self, snapshot: Path) -> None:
        """Only each key's newest entry is written, so the snapshot says that it is compacted."""
        present = REVISION.pack(self.revision, b"_", 0)
        self._others[META] |= dict.fromkeys(snapshots.COMPACTION_MARKS, present)
        self._others[LEASES] |= dict(self._leases())
        buckets: dict[bytes, Iterable[bolt.Item]] = {
            name: sorted(items.items()) for name, items in self._others.items()
        }
        self._keys.execute("create index by_revision on keys (revision)")
        # A restore raises the revision from the newest entry's, so a deletion leaves one without a key.
        has_entry = self._keys.execute("select 1 from keys where revision >= ?", [present]).fetchone()
        entries = self._keys.execute("select revision, entry from keys order by revision")
        buckets[KEYS] = chain(entries, [] if has_entry else [(present, b"")])
        with snapshot.open("wb") as file:
            bolt.write(file, self._page_size, sorted(buckets.items()))
        snapshots.append_checksum(snapshot)

    def _leases(self) -> Iterator[bolt.Item]:
        """etcd keeps a key for ever if its lease is missing."""
        for lease, ttl in self._keys.execute("select lease, max(ttl) from keys where lease group by lease"):
            key = lease.to_bytes(8, signed=True)
            if ttl or key not in self._others[LEASES]:
                yield (
                    key,
                    snapshots.encode({snapshots.LEASE_ID: lease, snapshots.LEASE_TTL: ttl or _DEFAULT_TTL}),
                )

    def close(self) -> None:
        self._keys.close()
