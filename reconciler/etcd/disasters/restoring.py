"""Whether a new cluster starts empty or from a snapshot. That is settled once a claim is past `reserved`."""

from dataclasses import replace
from enum import Enum, auto

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.actions.claims import write_records
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.names import owner_name, peer_url, pod_name
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.jobs import BACKUP_NAME, Run, Task, failure_of, revision_bump
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Json, Manifest, digest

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


def _intent(found: Survey) -> str | None:
    """On the first claim before a Job may fill it, so that a change of the spec meanwhile is noticed."""
    source = _source(found)
    origin = digest([source["store"], versions.minor(found.spec["version"])])[:8]
    return f"{source['snapshot']} from {origin}" if "restore" in found.spec else None


def _is_under_way(found: Survey) -> bool:
    return 0 in found.records and _intent(found) is not None and found.records[0].snapshot == _intent(found)


def misfilled(found: Survey) -> dict[int, str]:
    """The claims that may hold a snapshot which the spec no longer asks for."""
    volume = found.facts.volumes.get(0)
    if not (volume and volume.record and _is_new(found)) or _is_under_way(found):
        return {}
    if not volume.began_empty and "restore" in found.spec:
        return {}  # it cannot be made anew, and the Job refuses to overwrite another snapshot
    # The first release kept no record of a restore.
    is_unrecorded = volume.record.owner is None and volume.has_storage and volume.began_empty
    return {0: "as it may hold another snapshot"} if volume.record.snapshot or is_unrecorded else {}


def _is_new(found: Survey) -> bool:
    stages = {record.stage for record in found.records.values()}
    return found.phase is Phase.RESERVING and found.size > 0 and stages <= {Stage.RESERVED}


def _look(found: Survey) -> Task | None:
    restore, backup = found.spec.get("restore"), found.spec.get("backup")
    is_needed = restore["ifExists"] if restore else backup and not backup["startEmpty"]
    is_due = is_needed and _is_new(found) and not _is_under_way(found)
    return Task("look", found.resource.uid, _source(found)) if is_due else None


def _checked(found: Survey, task: Task) -> Run:
    """A result must be the snapshot that was asked for."""
    run, wanted = found.facts.run_of(task.id), task.details["snapshot"]
    if run.result is None or (task.kind == "look" and run.result == _NOTHING):
        return run
    if BACKUP_NAME.fullmatch(run.result) if wanted == "latest" else run.result == wanted:
        return run
    return replace(run, result=None, failure=f"it names {run.result}, though {wanted} was asked for")


def _why_too_old(found: Survey) -> str | None:
    wanted = versions.wanted_version(found.resource)
    if versions.can_bump_revision(wanted):
        return None
    return f"etcd {wanted} cannot raise a snapshot's revision: restore with 3.4.27, 3.5.10 or later"


def start_of(found: Survey) -> Start:
    is_restoring = "restore" in found.spec and _is_new(found)
    if look := _look(found):
        result = _checked(found, look).result
        if result == _NOTHING != look.details["snapshot"]:
            return Start.EMPTY
        if not (result and is_restoring):
            return Start.UNDECIDED
    if not is_restoring:
        return Start.EMPTY
    return Start.UNDECIDED if _why_too_old(found) else Start.FROM_A_SNAPSHOT


def founding(found: Survey, ordinal: int, token: str, time: str) -> dict[str, Json]:
    """What a Job needs to make a cluster of one member on a volume."""
    can_bump = versions.can_bump_revision(found.recovery_version)
    return {
        "ordinal": ordinal,
        "peerURL": peer_url(found.resource, ordinal, found.is_tls),
        "token": token,
        "bump": revision_bump(time) if can_bump else None,
    }


def _restore(found: Survey) -> Task | None:
    if start_of(found) is not Start.FROM_A_SNAPSHOT or not _is_under_way(found):
        return None
    volume = found.facts.volumes[0]
    if not found.token or not found.voters <= found.records.keys() or volume.is_being_deleted:
        return None
    created = found.resource.manifest["metadata"].get("creationTimestamp", "")
    inputs = [found.resource.uid, found.spec["version"], volume.claim["metadata"]["uid"], volume.size]
    # So that the Job does not take a folder that was restored from elsewhere for its own.
    source_id = {"sourceID": f"@{digest(_intent(found))[:8]}"}
    return Task("restore", inputs, _source(found) | source_id | founding(found, 0, found.token, created))


def tasks(found: Survey) -> list[Task]:
    return list(filter(None, [_look(found), _restore(found)]))


def next_step(found: Survey) -> Step | None:
    name = pod_name(found.resource, 0)
    if not _is_under_way(found):
        record = replace(found.records[0], snapshot=_intent(found), owner=owner_name(found.resource))
        step = write_records(found, {0: record}, "RecordsUpdated", f"noted which snapshot goes to {name}")
        return replace(step, is_announced=False)
    if (task := _restore(found)) is None or (snapshot := _checked(found, task).result) is None:
        return None
    version = versions.wanted_version(found.resource)
    record = replace(found.records[0], stage=Stage.STARTED, size=1, version=version, snapshot=snapshot)
    return write_records(found, {0: record}, "Restored", f"restored {snapshot} to {name}")


def status_fields(found: Survey) -> dict[str, Json]:
    """From the claim, and so only once the restore can no longer be undone."""
    record = found.records.get(0)
    is_about_to_start = record and record.stage is Stage.STARTED and record.token and not record.cluster_id
    recorded = record.snapshot if record and is_about_to_start and not found.recovery else None
    return {"restoredFrom": found.status.get("restoredFrom") or recorded}


def verdict(found: Survey) -> Verdict | None:
    if task := _restore(found):
        return _progress(found, task, "Restoring", "RestoreFailed", "restoring")
    if start_of(found) is not Start.UNDECIDED:
        return None
    look = _look(found)
    if look and not (run := _checked(found, look)).result:
        return _progress(found, look, "LookingForBackups", "BackupsUnreadable", "looking for earlier backups")
    if "restore" in found.spec:
        return State.STALLED, "RestoreFailed", _why_too_old(found) or ""
    remedy = "Set spec.restore to {} to start from it, or spec.backup.startEmpty to true to start empty"
    return (
        State.STALLED,
        "BackupsExist",
        f"the destination already holds backups, the newest {run.result}. {remedy}",
    )


def _progress(found: Survey, task: Task, reason: str, failed: str, doing: str) -> Verdict:
    if (run := _checked(found, task)).failure:
        return State.STALLED, failed, f"no member is started, as {doing} failed: {failure_of(run)}"
    trouble = diagnosis.job_trouble(found, run, task.details.get("ordinal"))
    return State.WORKING, reason, ": ".join(filter(None, [doing, trouble]))
