"""Whether a new cluster starts empty or from a snapshot. That is settled once a claim is past `reserved`."""

from dataclasses import replace
from enum import Enum, auto

from reconciler.driver import State
from reconciler.etcd import versions
from reconciler.etcd.actions import Step
from reconciler.etcd.disasters.jobs import Task, failure_of, revision_bump
from reconciler.etcd.names import peer_url, pod_name
from reconciler.etcd.records import Stage
from reconciler.etcd.steps.volumes import write_records
from reconciler.etcd.survey import Phase, Survey
from reconciler.etcd.verdict import Verdict
from reconciler.manifests.objects import Json, Manifest

# What the Job `look` says when there is no snapshot.
_NOTHING = "nothing"


class Start(Enum):
    UNDECIDED = auto()
    EMPTY = auto()
    FROM_A_SNAPSHOT = auto()


def store_of(section: Manifest) -> Manifest:
    return {key: section[key] for key in ("claim", "s3") if key in section}


def _source(found: Survey) -> Manifest:
    restore = found.spec.get("restore", {})
    store = store_of(restore) or store_of(found.spec.get("backup", {}))
    return {"store": store, "snapshot": restore.get("snapshot", "latest")}


def _is_new(found: Survey) -> bool:
    stages = {record.stage for record in found.records.values()}
    return found.phase is Phase.RESERVING and found.size > 0 and stages <= {Stage.RESERVED}


def _look(found: Survey) -> Task | None:
    restore, backup = found.spec.get("restore"), found.spec.get("backup")
    is_needed = restore["ifExists"] if restore else backup and not backup["startEmpty"]
    return Task("look", found.resource.uid, _source(found)) if is_needed and _is_new(found) else None


def _why_too_old(found: Survey) -> str | None:
    wanted = versions.wanted_version(found.resource)
    if versions.can_bump_revision(wanted):
        return None
    return f"etcd {wanted} cannot raise a snapshot's revision: restore with 3.4.27, 3.5.10 or later"


def start_of(found: Survey) -> Start:
    is_restoring = "restore" in found.spec and _is_new(found)
    if look := _look(found):
        run = found.facts.run_of(look.id)
        if run.has_succeeded and run.message == _NOTHING:
            return Start.EMPTY
        if not (run.has_succeeded and run.message and is_restoring):
            return Start.UNDECIDED
    if not is_restoring:
        return Start.EMPTY
    return Start.UNDECIDED if _why_too_old(found) else Start.FROM_A_SNAPSHOT


def founding(found: Survey, ordinal: int, token: str, time: str) -> dict[str, Json]:
    """What a Job needs to make a cluster of one member on a volume."""
    can_bump = versions.can_bump_revision(found.current_version or versions.wanted_version(found.resource))
    return {
        "ordinal": ordinal,
        "peerURL": peer_url(found.resource, ordinal, found.is_tls),
        "token": token,
        "bump": revision_bump(time) if can_bump else None,
    }


def _restore(found: Survey) -> Task | None:
    if start_of(found) is not Start.FROM_A_SNAPSHOT or not (
        found.token and found.voters <= found.records.keys()
    ):
        return None
    created = found.resource.manifest["metadata"].get("creationTimestamp", "")
    inputs = [found.resource.uid, found.spec["version"], found.facts.volumes[0].claim["metadata"]["uid"]]
    return Task("restore", inputs, _source(found) | founding(found, 0, found.token, created))


def tasks(found: Survey) -> list[Task]:
    return list(filter(None, [_look(found), _restore(found)]))


def finish(found: Survey) -> Step | None:
    if (task := _restore(found)) is None or not (run := found.facts.run_of(task.id)).has_succeeded:
        return None
    version = versions.wanted_version(found.resource)
    record = replace(found.records[0], stage=Stage.STARTED, size=1, version=version)
    message = f"restored {run.message or 'the snapshot'} to {pod_name(found.resource, 0)}"
    return write_records(found, {0: record}, "Restored", message)


def status_fields(found: Survey) -> dict[str, Json]:
    task = _restore(found)
    run = found.facts.run_of(task.id) if task else None
    return {
        "restoredFrom": (run.message if run and run.has_succeeded else None)
        or found.status.get("restoredFrom")
    }


def verdict(found: Survey) -> Verdict | None:
    if task := _restore(found):
        return _progress(found, task, "Restoring", "RestoreFailed", "restoring")
    if start_of(found) is not Start.UNDECIDED:
        return None
    look = _look(found)
    if look and not ((run := found.facts.run_of(look.id)).has_succeeded and run.message):
        return _progress(found, look, "LookingForBackups", "BackupsUnreadable", "looking for earlier backups")
    if "restore" in found.spec:
        return State.STALLED, "RestoreFailed", _why_too_old(found) or ""
    remedy = "Set spec.restore to {} to start from it, or spec.backup.startEmpty to true to start empty"
    return (
        State.STALLED,
        "BackupsExist",
        f"the destination already holds backups, the newest {run.message}. {remedy}",
    )


def _progress(found: Survey, task: Task, reason: str, failed: str, doing: str) -> Verdict:
    run = found.facts.run_of(task.id)
    if run.has_succeeded is False:
        return State.STALLED, failed, f"no member is started, as {doing} failed: {failure_of(run)}"
    return State.WORKING, reason, ": ".join(filter(None, [doing, run.message]))
