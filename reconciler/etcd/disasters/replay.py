"""When a restore also replays the archive. Without one, it must go on working with no Python image."""

import re
from dataclasses import replace

from reconciler.etcd.disasters import archive
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.jobs import BACKUP_NAME, Replay, Task

# How the plain Job ends if it finds an archive.
_FOUND_AN_ARCHIVE = "an archive continues"
_REPLAYED = re.compile(rf"({BACKUP_NAME.pattern})\+(\d{{1,19}})")


def with_replay(state: ClusterState, plain: Task, target: Replay) -> Task:
    """The task that replays, if it is asked for or if the plain one has found an archive."""
    replaying = replace(plain, details=plain.details | {"replay": target})
    if "toRevision" in target or "toTime" in target:
        return replaying
    if plain.details["snapshot"] != "latest":
        return plain
    run = state.facts.run_of(plain.id)
    was_found = _FOUND_AN_ARCHIVE in (run.failure or run.problem) or state.facts.run_of(replaying.id).name
    return replaying if was_found or archive.is_wanted(state.spec) else plain


def split_result(result: str) -> tuple[str, int | None]:
    """The snapshot, and the revision to which the archive took it."""
    match = _REPLAYED.fullmatch(result)
    return (match[1], int(match[2])) if match else (result, None)


def describe(result: str) -> str:
    snapshot, revision = split_result(result)
    return f"{snapshot} and the archive up to revision {revision}" if revision else snapshot
