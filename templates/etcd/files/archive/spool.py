"""The changes that the archiver has received and not yet stored, as segments in scratch space."""

import gzip
import shutil
import threading
from collections import deque
from pathlib import Path
from typing import IO

from .segments import Segment
from .store import checksum_of

# Before compression. With a full queue the watch waits, and etcd's own history holds the rest.
_SEGMENT_BYTES = 16 << 20
_MAX_QUEUE = 16


class Spool:
    """The watch adds to it in one thread, and another takes segments from it."""

    def __init__(self, folder: Path, revision: int) -> None:
        # What an earlier run of the container left is still in etcd's history.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._folder, self._changed = folder, threading.Condition()
        self._queue: deque[tuple[Segment, Path]] = deque()
        self._open: gzip.GzipFile | None = None
        self._first, self._time = 0, 0.0
        # No revision is missing after `origin`, up to `revision`.
        self.origin = self.revision = revision

    @property
    def is_empty(self) -> bool:
        with self._changed:
            return not (self._queue or self._open)

    def add(self, lines: IO[bytes], time: float) -> None:
        """The whole of the next revision."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._queue) < _MAX_QUEUE)
            if self._open is None:
                self._first = self.revision + 1
                self._open = gzip.GzipFile(self._folder / str(self._first), "wb", compresslevel=3)
            shutil.copyfileobj(lines, self._open)
            self.revision, self._time = self.revision + 1, time
            if self._open.tell() >= _SEGMENT_BYTES:
                self._close()

    def skip_to(self, revision: int) -> None:
        with self._changed:
            self._close()
            self.origin = self.revision = revision

    def _close(self) -> None:
        if self._open:
            self._open.close()
            file = self._folder / str(self._first)
            self._queue.append((Segment(self._first, self.revision, self._time, checksum_of(file)), file))
            self._open = None

    def oldest(self, *, may_cut: bool) -> tuple[Segment, Path] | None:
        """A segment keeps its content and its name until it is dropped, so a repeated upload is harmless."""
        with self._changed:
            if may_cut and not self._queue:
                self._close()
            return self._queue[0] if self._queue else None

    def drop_oldest(self) -> None:
        with self._changed:
            self._queue.popleft()[1].unlink()
            self._changed.notify()
