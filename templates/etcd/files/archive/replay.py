"""Makes snapshot.db in the scratch folder from a backup and the changes that were archived after it."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from . import Damaged, Failure, snapshots, times
from .keyspace import Keyspace
from .segments import Archive, Segment
from .snapshots import Backup
from .store import Store

# How much is downloaded at a time.
_BATCH_BYTES, _BATCH_FILES = 64 << 20, 500


@dataclass(frozen=True)
class Target:
    """Without a revision or a time, the end of the archive."""

    snapshot: str = "latest"
    # A pattern for the lineages that "latest" may pick.
    lineages: str = ".*"
    revision: int | None = None
    time: float | None = None
    # The archive is known to have come this far, so an earlier end means that files are missing.
    at_least: int = 0


def replay(store: Store, target: Target, scratch: Path) -> str:
    """Returns the backup's name, "+" and the revision."""
    backup, revision = _choose(store, target, scratch)
    store.download([backup.name], scratch / "download")
    downloaded, snapshot = scratch / "download" / backup.name, scratch / "snapshot.db"
    if not downloaded.exists() or not snapshots.is_whole(downloaded):
        raise Damaged(f"{backup.name} is cut short or damaged. Name an older backup in restore.snapshot")
    downloaded.rename(snapshot)
    with snapshots.opened(snapshot) as database:
        archive, start = Archive(store, backup.lineage), snapshots.revision_of(database)
    segments = sorted(segment for segment in archive.segments() if segment.last >= start)
    end = revision or max(start, target.at_least, *(segment.last for segment in segments))
    if end > start:
        with closing(Keyspace(snapshot, scratch / "keys.sqlite")) as keys:
            _advance(keys, archive, segments, end, scratch)
            keys.write(snapshot)
        (scratch / "keys.sqlite").unlink()
    shutil.rmtree(scratch / "download", ignore_errors=True)
    return f"{backup.name}+{end}"


def _choose(store: Store, target: Target, scratch: Path) -> tuple[Backup, int | None]:
    """The newest backup that is not past the target, and the target's revision."""
    backups = [
        backup
        for backup in snapshots.backups_in(store)
        if target.snapshot in ("latest", backup.name) and re.fullmatch(target.lineages, backup.lineage)
    ]
    if not backups:
        named = (
            "" if target.snapshot == "latest" else f" named {target.snapshot} that an archive can continue"
        )
        raise Failure(f"there is no backup{named} in {store}")
    revision, oldest = target.revision, backups[0]
    if (time := target.time) is not None:
        if not (earlier := [backup for backup in backups if backup.time <= time]):
            raise Failure(
                f"restore.toTime is too early: the oldest backup is of {times.text_of(oldest.time)}"
            )
        backups = [backup for backup in earlier if backup.lineage == earlier[-1].lineage]
        revision = _revision_at(store, backups[-1], time, scratch)
    if revision is None:
        return backups[-1], None
    starts = []
    for backup in reversed(backups):
        try:
            starts.append(snapshots.stored_revision(store, backup))
        except Damaged as error:
            raise Damaged(f"{error}. Name an older backup in restore.snapshot") from None
        if starts[-1] <= revision:
            return backup, revision
    raise Failure(f"the revision {revision} is too early: the oldest backup is at revision {min(starts)}")


def _revision_at(store: Store, backup: Backup, time: float, scratch: Path) -> int:
    """The revision before the first one that the archiver received after that time."""
    archive = Archive(store, backup.lineage)
    segments = sorted(archive.segments())
    revision, known_until = max(
        [
            (snapshots.stored_revision(store, backup), backup.time),
            *((item.last, item.time) for item in segments),
        ]
    )
    for segment in (segment for segment in segments if segment.time + 1 > time):
        (file,) = archive.download([segment], scratch / "download")
        try:
            changes = segment.changes(file)
        except Damaged as error:
            raise Damaged(f"{error}. {_settle_for(segment.first - 1)}") from None
        for change in changes:
            if (received := times.seconds_of(change["time"])) <= time:
                known_until = max(known_until, received)
            elif "after" in change and times.seconds_of(change["after"]) < time:
                raise Failure(
                    f"the archive does not know when the revision {change['revision']} was made, only that "
                    f"it was between {change['after']} and {change['time']}. Use restore.toRevision"
                )
            else:
                return change["revision"] - 1
    if time > known_until:
        raise Failure(
            f"the archive ends at {times.text_of(known_until)}, and cannot show that nothing changed between "
            f"then and restore.toTime. {_settle_for(revision)}"
        )
    return revision


def _settle_for(revision: int) -> str:
    return f"The last good revision is {revision}: to restore that, set restore.toRevision to it"


def _advance(keys: Keyspace, archive: Archive, segments: list[Segment], end: int, scratch: Path) -> None:
    """Segments overlap if two archivers ran at once. A damaged one matters only if no other stands in."""
    damage, backup = "", keys.revision
    for segment, file in _downloads(archive, [item for item in segments if item.first <= end], scratch):
        if segment.first > (start := keys.revision) + 1:
            break
        try:
            changes = segment.changes(file)
        except Damaged as error:
            damage = str(error) if segment.last > start else damage
            continue
        # As when the cluster's volumes were put back to an earlier time, and it was then backed up.
        if segment.first <= start == backup and not keys.results_from(segment.changes(file), segment.first):
            raise Failure(f"the archive and the backup are of different histories. {_settle_for(backup)}")
        damage = "" if segment.last > start else damage
        for change in changes:
            if start < (revision := change["revision"]) <= end and not keys.apply(change):
                misfit = f"the revision {revision} in the archive does not fit the keys before it"
                raise Failure(f"{misfit}. {_settle_for(revision - 1)}")
    if (reached := keys.revision) < end:
        resumes = next((segment.first for segment in segments if segment.first > reached), None)
        gap = (
            f"lacks the revisions {reached + 1} to {resumes - 1}"
            if resumes
            else f"ends before the revision {end}"
        )
        raise Failure(f"{damage or f'the archive {gap}'}. {_settle_for(reached)}")


def _downloads(archive: Archive, segments: list[Segment], scratch: Path) -> Iterator[tuple[Segment, Path]]:
    batch: list[Segment] = []
    for segment in segments:
        batch.append(segment)
        is_full = len(batch) == _BATCH_FILES or sum(item.size for item in batch) > _BATCH_BYTES
        if is_full or segment is segments[-1]:
            yield from zip(batch, archive.download(batch, scratch / "download"), strict=True)
            batch = []


def main() -> None:
    setting, scratch = os.environ.get, Path(os.environ["TMPDIR"])
    target = Target(
        snapshot=os.environ["SNAPSHOT"],
        lineages=setting("LINEAGES") or ".*",
        revision=int(setting("TO_REVISION") or 0) or None,
        time=times.seconds_of(text) if (text := setting("TO_TIME")) else None,
        at_least=int(setting("AT_LEAST") or 0),
    )
    try:
        source = replay(Store(os.environ["STORE"], str(scratch / "rclone")), target, scratch)
    except Failure as error:
        sys.exit(f"Error: {error}")
    (scratch / "source").write_text(f"{source}\n")
    print(f"made a snapshot from {source}")


if __name__ == "__main__":
    main()
