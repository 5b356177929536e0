"""Whether a new cluster starts empty or from a snapshot. That is settled once a claim is past `reserved`."""

from dataclasses import replace
from enum import Enum, auto

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.actions.claims import write_records
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import replay
from reconciler.etcd.names import owner_name, peer_url, pod_name
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.jobs import (
    BACKUP_NAME,
    JobRun,
    Replay,
    Task,
    TaskDetails,
    TaskKind,
    failure_of,
    revision_bump,
)
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Json, Manifest, digest

# What the Job `look` says when there is no snapshot.
_NOTHING = "nothing"


class StartMode(Enum):
    UNDECIDED = auto()
    EMPTY = auto()
    FROM_A_SNAPSHOT = auto()


def store_of(section: Manifest) -> Manifest:
    return {key: section[key] for key in ("claim", "s3") if key in section}


def _source(state: ClusterState) -> TaskDetails:
    restore = state.spec.get("restore", {})
    store = store_of(restore) or store_of(state.spec.get("backup", {}))
    return {"store": store, "snapshot": restore.get("snapshot", "latest")}


def _target(state: ClusterState) -> Replay:
    restore = state.spec.get("restore", {})
    if "toRevision" in restore:
        return {"toRevision": restore["toRevision"]}
    return {"toTime": restore["toTime"]} if "toTime" in restore else {}


def _intent(state: ClusterState) -> str | None:
    """Names the wanted snapshot. The first claim records it before the Job runs, to detect a spec change."""
    source = _source(state)
    origin = digest([source["store"], versions.minor(state.spec["version"]), *_target(state).values()])[:8]
    return f"{source['snapshot']} from {origin}" if "restore" in state.spec else None


def _is_under_way(state: ClusterState) -> bool:
    return 0 in state.records and _intent(state) is not None and state.records[0].snapshot == _intent(state)


def claims_with_unwanted_snapshot(state: ClusterState) -> dict[int, str]:
    """The claims that may hold a snapshot which the spec no longer asks for."""
    volume = state.facts.volumes.get(0)
    if not (volume and volume.record and _is_new(state)) or _is_under_way(state):
        return {}
    if not volume.began_empty and "restore" in state.spec:
        return {}  # it cannot be made anew, and the Job refuses to overwrite another snapshot
    # The first release kept no record of a restore.
    is_unrecorded = volume.record.owner is None and volume.has_storage and volume.began_empty
    return {0: "as it may hold another snapshot"} if volume.record.snapshot or is_unrecorded else {}


def _is_new(state: ClusterState) -> bool:
    stages = {record.stage for record in state.records.values()}
    return state.phase is ClusterPhase.RESERVING and state.size > 0 and stages <= {Stage.RESERVED}


def _look(state: ClusterState) -> Task | None:
    restore, backup = state.spec.get("restore"), state.spec.get("backup")
    is_needed = restore["ifExists"] if restore else backup and not backup["startEmpty"]
    is_due = is_needed and _is_new(state) and not _is_under_way(state)
    return Task(TaskKind.LOOK, state.resource.uid, _source(state)) if is_due else None


def _checked(state: ClusterState, task: Task) -> JobRun:
    """A result must be the snapshot that was asked for."""
    run, wanted = state.facts.run_of(task.id), task.details["snapshot"]
    if run.result is None or (task.kind is TaskKind.LOOK and run.result == _NOTHING):
        return run
    name = replay.split_result(run.result)[0] if "replay" in task.details else run.result
    if BACKUP_NAME.fullmatch(name) if wanted == "latest" else name == wanted:
        return run
    return replace(run, result=None, failure=f"it names {run.result}, though {wanted} was asked for")


def _why_too_old(state: ClusterState) -> str | None:
    wanted = versions.wanted_version(state.resource)
    if versions.can_bump_revision(wanted):
        return None
    return f"etcd {wanted} cannot raise a snapshot's revision: restore with 3.4.27, 3.5.10 or later"


def start_mode(state: ClusterState) -> StartMode:
    is_restoring = "restore" in state.spec and _is_new(state)
    if look := _look(state):
        result = _checked(state, look).result
        if result == _NOTHING != look.details["snapshot"]:
            return StartMode.EMPTY
        if not (result and is_restoring):
            return StartMode.UNDECIDED
    if not is_restoring:
        return StartMode.EMPTY
    return StartMode.UNDECIDED if _why_too_old(state) else StartMode.FROM_A_SNAPSHOT


def new_cluster_details(state: ClusterState, ordinal: int, token: str, time: str) -> TaskDetails:
    """What a Job needs to make a cluster of one member on a volume."""
    can_bump = versions.can_bump_revision(state.recovery_version)
    return {
        "ordinal": ordinal,
        "peerURL": peer_url(state.resource, ordinal, state.is_tls),
        "token": token,
        "bump": revision_bump(time) if can_bump else None,
    }


def _restore(state: ClusterState) -> Task | None:
    if start_mode(state) is not StartMode.FROM_A_SNAPSHOT or not _is_under_way(state):
        return None
    volume = state.facts.volumes[0]
    if not state.token or not state.voters <= state.records.keys() or volume.is_being_deleted:
        return None
    created = state.resource.manifest["metadata"].get("creationTimestamp", "")
    inputs = [state.resource.uid, state.spec["version"], volume.uid, volume.size]
    # So that the Job does not take a folder that was restored from elsewhere for its own.
    source_id: TaskDetails = {"sourceID": f"@{digest(_intent(state))[:8]}"}
    details = _source(state) | source_id | new_cluster_details(state, 0, state.token, created)
    return replay.with_replay(state, Task(TaskKind.RESTORE, inputs, details), _target(state))


def tasks(state: ClusterState) -> list[Task]:
    return list(filter(None, [_look(state), _restore(state)]))


def next_step(state: ClusterState) -> Step | None:
    name = pod_name(state.resource, 0)
    if not _is_under_way(state):
        record = replace(state.records[0], snapshot=_intent(state), owner=owner_name(state.resource))
        step = write_records(state, {0: record}, "RecordsUpdated", f"noted which snapshot goes to {name}")
        return replace(step, is_announced=False)
    if (task := _restore(state)) is None or (snapshot := _checked(state, task).result) is None:
        return None
    version = versions.wanted_version(state.resource)
    record = replace(state.records[0], stage=Stage.STARTED, size=1, version=version, snapshot=snapshot)
    record = replace(record, origin=state.facts.volumes[0].uid)
    return write_records(state, {0: record}, "Restored", f"restored {replay.describe(snapshot)} to {name}")


def status_fields(state: ClusterState) -> dict[str, Json]:
    """From the claim, and so only once the restore can no longer be undone."""
    record = state.records.get(0)
    is_about_to_start = record and record.stage is Stage.STARTED and record.token and not record.cluster_id
    recorded = record.snapshot if record and is_about_to_start and not state.recovery else None
    if recorded and "restoredFrom" not in state.status:
        return dict(zip(("restoredFrom", "restoredRevision"), replay.split_result(recorded), strict=True))
    return {key: state.status.get(key) for key in ("restoredFrom", "restoredRevision")}


def verdict(state: ClusterState) -> Verdict | None:
    if task := _restore(state):
        return _progress(state, task, "Restoring", "RestoreFailed", "restoring")
    if start_mode(state) is not StartMode.UNDECIDED:
        return None
    look = _look(state)
    if look and not (run := _checked(state, look)).result:
        return _progress(state, look, "LookingForBackups", "BackupsUnreadable", "looking for earlier backups")
    if "restore" in state.spec:
        return State.STALLED, "RestoreFailed", _why_too_old(state) or ""
    remedy = "Set spec.restore to {} to start from it, or spec.backup.startEmpty to true to start empty"
    return (
        State.STALLED,
        "BackupsExist",
        f"the destination already holds backups, the newest {run.result}. {remedy}",
    )


def _progress(state: ClusterState, task: Task, reason: str, failed: str, doing: str) -> Verdict:
    if (run := _checked(state, task)).failure:
        return State.STALLED, failed, f"no member is started, as {doing} failed: {failure_of(run)}"
    problem = diagnosis.job_problem(state, run, task.details.get("ordinal"))
    return State.WORKING, reason, ": ".join(filter(None, [doing, problem]))
