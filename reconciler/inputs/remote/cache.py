"""Keeps fetched packs on disk, as one file for each address.

Processes share it without locks: a file appears whole, by a rename, and is read whole and checked.
So a damaged or half-deleted cache gives a miss, and never a pack that lacks some of its templates.
"""

import hashlib
import logging
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from reconciler.inputs.remote.addresses import Address
from reconciler.inputs.remote.archive import Snapshot

log = logging.getLogger(__name__)

MAX_CACHE_BYTES = 256 << 20
# An entry, or one that a killed process did not finish.
_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.tmp)?")


class PackCache:
    def __init__(self) -> None:
        # Path.home() raises for a user without a home.
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self.folder = Path(home, "template-reconciler", "packs")
        self._has_warned = False

    def get(self, address: Address) -> Snapshot | None:
        try:
            checksum, revision, archive = self._file(address).read_bytes().split(b"\n", 2)
            snapshot = Snapshot(revision.decode(), archive)
        except (OSError, ValueError):
            return None
        if checksum != _checksum(address, snapshot):
            return None
        with suppress(OSError):
            os.utime(self._file(address))  # the entries that were used last are evicted last
        return snapshot

    def keep(self, address: Address, snapshot: Snapshot) -> None:
        """A cache that cannot be written stops nothing."""
        if self.get(address) == snapshot:
            return
        file = self._file(address)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, unfinished = tempfile.mkstemp(".tmp", f"{file.name}.", self.folder)
            try:
                with os.fdopen(handle, "wb") as stream:
                    stream.write(b"%s\n%s\n" % (_checksum(address, snapshot), snapshot.revision.encode()))
                    stream.write(snapshot.archive)
                Path(unfinished).replace(file)
            finally:
                Path(unfinished).unlink(missing_ok=True)
            self._evict()
        except OSError as error:
            if not self._has_warned:
                message = "packs are not cached, as %s cannot be written (%s): set XDG_CACHE_HOME"
                log.warning(message, self.folder, error.strerror)
            self._has_warned = True

    def _file(self, address: Address) -> Path:
        return self.folder / hashlib.sha256(str(address).encode()).hexdigest()

    def _evict(self) -> None:
        entries = []
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):  # another process has just evicted or renamed it
                if _OUR_FILE.fullmatch(file.name):
                    entries.append(((stat := file.stat()).st_mtime_ns, stat.st_size, file))
        total = 0
        for _, size, file in sorted(entries, reverse=True):
            if (total := total + size) > MAX_CACHE_BYTES:
                file.unlink(missing_ok=True)


def _checksum(address: Address, snapshot: Snapshot) -> bytes:
    hashed = hashlib.sha256(f"{address}\n{snapshot.revision}\n".encode())
    hashed.update(snapshot.archive)
    return hashed.hexdigest().encode()
