"""Keeps the archive restorable: takes a backup if it continues none, and deletes what none needs."""

import logging
import time
from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import chain, islice
from math import inf
from pathlib import Path
from typing import NamedTuple, NoReturn

from . import Damaged, Failure, snapshots, times
from .gateway import Access, Gateway
from .segments import Archive
from .snapshots import Backup
from .spool import Spool

log = logging.getLogger(__name__)

_LOOK_SECONDS, _RETRY_SECONDS = 30, 5
# How often the whole archive is listed while the backups stay the same.
_SURVEY_SECONDS = 600
# While a file of this name is in the scratch folder, a backup is due.
BACKUP_IS_DUE = "backup-is-due"
# A backup's Job is stopped after an hour. Until then it may store a snapshot that is that old.
_BACKUP_SECONDS = 3600


class Chain(NamedTuple):
    """The backups that the archive continues without a gap, with their revisions, the oldest first."""

    backups: list[tuple[Backup, int]]
    # The spool's origin at the time. If that has moved, there is a newer gap.
    origin: int
    time: float


def unbroken_from(spans: Iterable[tuple[int, float]]) -> int:
    """The first revision of the last run of spans without a gap. Memory grows only with the gaps."""
    runs: list[tuple[int, float]] = []
    spans = iter(spans)
    while batch := list(islice(spans, 1000)):
        ordered, runs = sorted(runs + batch), []
        for first, last in ordered:
            if runs and first <= runs[-1][1] + 1:
                runs[-1] = runs[-1][0], max(runs[-1][1], last)
            else:
                runs.append((first, last))
    return runs[-1][0]


class Keeper:
    def __init__(
        self,
        access: Access,
        archive: Archive,
        spool: Spool,
        stored: Callable[[], int],
        scratch: Path,
        pod: str,
    ) -> None:
        """`stored` gives the last revision that was uploaded."""
        self._access, self._archive, self._spool, self._stored = access, archive, spool, stored
        self._file, self._suffix = scratch / "snapshot.db", pod.rpartition("-")[2]
        self._mark = scratch / BACKUP_IS_DUE
        # None for a backup that is damaged.
        self._revisions: dict[Backup, int | None] = {}
        self._backed_up_at, self._pause = -inf, 0.0
        self._chain = Chain([], 0, 0)
        self.problem = ""

    @property
    def backups(self) -> list[tuple[Backup, int]]:
        backups, origin, _ = self._chain
        return backups if origin == self._spool.origin else []

    def keep(self) -> NoReturn:
        while True:
            origin = self._spool.origin
            try:
                if origin:
                    self.look()
                self.problem = ""
            except (Failure, OSError) as error:
                log.warning(error)
                self.problem = str(error)
            deadline = time.monotonic() + (_LOOK_SECONDS if self.backups else _RETRY_SECONDS)
            while time.monotonic() < deadline and origin == self._spool.origin:
                time.sleep(0.2)

    def look(self) -> None:
        self._survey()
        if not self.backups or self._mark.exists():
            self._back_up()
            self._mark.unlink(missing_ok=True)
            self._survey()

    def _survey(self) -> None:
        origin, stored, backups = self._spool.origin, self._stored(), self._archive.backups()
        if (
            backups == list(self._revisions)
            and self.backups
            and time.time() < self._chain.time + _SURVEY_SECONDS
        ):
            return
        revisions = {backup: self._revisions.get(backup) or self._revision_of(backup) for backup in backups}
        spans = ((segment.first, segment.last) for segment in self._archive.segments())
        # The rest is in the spool, or yet to come.
        start = unbroken_from(chain(spans, [(max(origin, stored) + 1, inf)]))
        usable = [
            (backup, revision) for backup, revision in revisions.items() if revision and revision >= start - 1
        ]
        self._chain, self._revisions = Chain(usable, origin, time.time()), revisions
        if usable and None not in revisions.values():
            self._prune(min(filter(None, revisions.values())))

    def _revision_of(self, backup: Backup) -> int | None:
        try:
            return snapshots.stored_revision(self._archive.store, backup)
        except Damaged as error:
            log.warning("%s, so no segment is deleted while it is there", error)
            return None

    def _prune(self, oldest_revision: int) -> None:
        before = time.time() - _BACKUP_SECONDS
        segments = self._archive.segments()
        self._archive.delete(item for item in segments if item.last < oldest_revision and item.time < before)

    def _back_up(self) -> None:
        # These count towards `keep`, so a cluster that keeps overtaking the watch must not get too many.
        if (waited := time.monotonic() - self._backed_up_at) < self._pause:
            raise Failure("the archive needs a new backup again, and the archiver waits before it takes one")
        try:
            with closing(Gateway(self._access)) as gateway, self._file.open("wb") as file:
                gateway.revision()
                file.writelines(b64decode(part.get("blob", "")) for part in gateway.snapshot())
            if not snapshots.is_whole(self._file):
                raise Failure("the snapshot that etcd sent is incomplete")
            name = f"{times.for_a_name(time.time())}-{self._archive.lineage}-{self._suffix}.db"
            self._archive.store.upload(self._file, name)
        finally:
            with suppress(OSError):
                self._file.unlink()
        log.info("took the backup %s", name)
        self._backed_up_at = time.monotonic()
        self._pause = min(2 * self._pause + 10, _BACKUP_SECONDS) if waited < 2 * _BACKUP_SECONDS else 0
