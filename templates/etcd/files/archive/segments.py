"""A segment is a file with the changes of some whole, consecutive revisions, one JSON object a line."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from . import Damaged, times
from .snapshots import Backup, backups_in
from .store import Store, checksum_of

# Folders keep short the listing that finds the newest segment.
_REVISIONS_A_FOLDER = 10_000
_NAME = re.compile(r"\d+/(\d+)-(\d+)-(\d{8}T\d{6}Z)-([0-9a-f]{64})\.jsonl\.gz", re.ASCII)


class Change(TypedDict):
    revision: int
    # When the archiver received it. If that was late, the change was made between `after` and then.
    time: str
    after: NotRequired[str]
    # In base64, as is the value.
    key: str
    # A deletion has none of the rest.
    value: NotRequired[str]
    created: NotRequired[int]
    version: NotRequired[int]
    lease: NotRequired[int]
    # The lease's granted seconds. Left out if it had ended before the archiver could ask.
    ttl: NotRequired[int]


class Segment(NamedTuple):
    first: int
    last: int
    # That of its last change. A name has only the whole seconds.
    time: float
    checksum: str
    size: int = 0

    @property
    def path(self) -> str:
        name = f"{self.first:015}-{self.last:015}-{times.for_a_name(self.time)}-{self.checksum}.jsonl.gz"
        return f"{self.first // _REVISIONS_A_FOLDER:011}/{name}"

    def changes(self, file: Path) -> Iterator[Change]:
        """Raises Damaged at once, or never."""
        if not file.exists() or checksum_of(file) != self.checksum:
            raise Damaged(f"the segment with the revisions {self.first} to {self.last} is damaged")
        return _changes_in(file)


def _changes_in(file: Path) -> Iterator[Change]:
    with gzip.open(file, "rt") as lines:
        yield from map(json.loads, lines)


class Archive:
    """One lineage's segments in the store."""

    def __init__(self, store: Store, lineage: str) -> None:
        self.store, self.lineage, self.folder = store, lineage, f"archive/{lineage}"

    def backups(self) -> list[Backup]:
        return [backup for backup in backups_in(self.store) if backup.lineage == self.lineage]

    def segments(self) -> Iterator[Segment]:
        """In no order."""
        return _parse(self.store.list(self.folder, "--recursive", "--files-only"))

    def newest_first(self) -> Iterator[Segment]:
        for folder, _ in sorted(self.store.list(self.folder, "--dirs-only"), reverse=True):
            listing = self.store.list(f"{self.folder}/{folder}", "--files-only")
            segments = _parse((folder + name, size) for name, size in listing)
            yield from sorted(segments, key=lambda segment: segment.last, reverse=True)

    def download(self, segments: list[Segment], target: Path) -> list[Path]:
        paths = [f"{self.folder}/{segment.path}" for segment in segments]
        self.store.download(paths, target)
        return [target / path for path in paths]

    def upload(self, segment: Segment, file: Path) -> None:
        self.store.upload(file, f"{self.folder}/{segment.path}")

    def delete(self, segments: Iterable[Segment]) -> None:
        self.store.delete(self.folder, (segment.path for segment in segments))


def _parse(listing: Iterator[tuple[str, int]]) -> Iterator[Segment]:
    for path, size in listing:
        if match := _NAME.fullmatch(path):
            yield Segment(int(match[1]), int(match[2]), times.seconds_of(match[3]), match[4], size)
