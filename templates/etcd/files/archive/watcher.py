"""Watches every key, and puts each revision in the spool once, whole and in order."""

import json
import logging
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from typing import IO, NoReturn

from . import times
from .gateway import Access, Gateway, Json, Unreachable
from .segments import Change
from .spool import Spool

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
# How long the watch may be silent while the cluster is ahead of it. A busy member gets longer each time.
_PATIENCE_SECONDS, _MAX_PATIENCE_SECONDS = 3, 120
# A change says so if it may be older than this on arrival, or if it was made before the watch began.
_LATE_SECONDS = 3


class Diverged(Exception):
    def __init__(self, revision: int) -> None:
        super().__init__(
            f"the cluster does not have the archive's revision {revision}, as happens when its volumes are "
            "put back to an earlier time. Move this lineage's folder out of archive/, and take a backup"
        )


def fingerprint(changes: Iterable[Change], start: int = 0) -> int:
    """Without deletions, as a compaction at their revision may drop them."""
    for change in changes:
        if "value" in change:
            start = zlib.crc32(f"{change['key']} {change['value']} {change['version']}".encode(), start)
    return start


class Watcher:
    def __init__(self, access: Access, spool: Spool, last_fingerprint: int | None, since: float) -> None:
        self._stream, self._lookups, self._clock = Gateway(access), Gateway(access), Gateway(access)
        self._spool, self._fingerprint = spool, last_fingerprint
        # The spool has, or had, every change from before this time.
        self.caught_up_at = since
        self.problem = ""
        self._responses = 0
        # Asked again each minute, as a client may grant a lease's ID anew.
        self._granted_seconds = lru_cache(4096)(lambda lease, _minute: self._lookups.granted_seconds(lease))

    def follow(self) -> NoReturn:
        while True:
            try:
                with closing(self._stream), tempfile.SpooledTemporaryFile(1 << 20) as lines:
                    self._follow(lines)
            except Unreachable as error:
                self._note(str(error))
            time.sleep(_RETRY_SECONDS)

    def _follow(self, lines: IO[bytes]) -> None:
        spool, head = self._spool, self._stream.revision()
        if head < spool.revision:
            raise Diverged(spool.revision)
        if not spool.revision:
            self._skip()
        # A watch from a compacted revision can miss its deletions, so this one starts at one that we have.
        start, seen = spool.revision, 0
        for change, is_last in self._changes(start, head):
            if change["revision"] > spool.revision + 1:
                self._skip()
                return
            seen = fingerprint([change], seen)
            if change["revision"] <= start:
                if is_last and self._fingerprint not in (None, seen):
                    raise Diverged(start)
            else:
                lines.write(json.dumps(change, separators=(",", ":")).encode() + b"\n")
                if is_last:
                    lines.seek(0)
                    spool.add(lines, times.seconds_of(change["time"]))
                    lines.seek(0)
                    lines.truncate()
                    self._fingerprint = seen
            seen = 0 if is_last else seen

    def _changes(self, start: int, head: int) -> Iterator[tuple[Change, bool]]:
        """Each change, and whether it is the last of its revision. Only a fragment ends within one."""
        held: Change | None = None
        for response in self._stream.watch(start):
            self._responses += "events" in response
            if "compact_revision" in response:
                log.warning("a compaction has dropped the revisions after %d", self._spool.revision)
                self._skip()
                return
            if response.get("canceled"):
                raise Unreachable(f"etcd ended the watch: {response.get('cancel_reason', '')[:200]}")
            for change in self._parse(response, head):
                if held:
                    yield held, held["revision"] != change["revision"]
                held = change
            if held and not response.get("fragment"):
                yield held, True
                held = None

    def _parse(self, response: Json, head: int) -> Iterator[Change]:
        """The gateway gives numbers as text, and leaves out fields that are zero or empty."""
        now, since = time.time(), self.caught_up_at
        received = times.text_of(now, "milliseconds")
        for event in response.get("events", ()):
            entry = event["kv"]
            change = Change(revision=int(entry["mod_revision"]), time=received, key=entry["key"])
            if change["revision"] <= head or now - since > _LATE_SECONDS:
                change["after"] = times.text_of(since, "milliseconds")
            if event.get("type") != "DELETE":
                change["value"] = entry.get("value", "")
                change["created"], change["version"] = int(entry["create_revision"]), int(entry["version"])
            if lease := int(entry.get("lease", 0)):
                change["lease"] = lease
                if seconds := self._granted_seconds(lease, now // 60):
                    change["ttl"] = seconds
            yield change

    def _skip(self) -> None:
        """Gives up what is missing. The archive needs a new backup then, which `Keeper` sees to."""
        self._spool.skip_to(self._lookups.revision())
        self._fingerprint = None

    def keep_time(self) -> NoReturn:
        """Tells a quiet cluster from a stuck watch, which it ends."""
        while True:
            asked_at = time.time()
            try:
                head = self._clock.revision()
            except Unreachable as error:
                self._note(str(error))
                time.sleep(_RETRY_SECONDS)
                continue
            self._wait_for(head)
            self.caught_up_at = asked_at
            self._note("")
            time.sleep(1)

    def _wait_for(self, revision: int) -> None:
        patience, responses, silent_since = _PATIENCE_SECONDS, self._responses, time.monotonic()
        while self._spool.revision < revision:
            time.sleep(0.02)
            if responses != self._responses:
                responses, silent_since = self._responses, time.monotonic()
            elif time.monotonic() - silent_since > patience:
                self._stream.interrupt()
                patience, silent_since = min(2 * patience, _MAX_PATIENCE_SECONDS), time.monotonic()

    def _note(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning(problem)
        self.problem = problem
