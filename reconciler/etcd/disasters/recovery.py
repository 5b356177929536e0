"""Makes a new cluster from the newest data on the volumes, once a person has asked for it.

Its phase is in status, and each phase begins in the pass after that was written. If status is lost, nothing
else is: the cluster stalls again, and a new request finds the data that was set aside.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.actions.claims import create_claims, discard_volume, new_record, write_records
from reconciler.etcd.actions.objects import Annotate, Step
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import backups, replay
from reconciler.etcd.disasters.restoring import new_cluster_details, store_of
from reconciler.etcd.names import claim_name, pod_name, pod_names
from reconciler.etcd.safety import Risk, judge
from reconciler.etcd.state import recovery_source
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState, RecoveryPhase
from reconciler.etcd.state.jobs import Replay, Task, TaskDetails, TaskKind, failure_of
from reconciler.etcd.state.records import EXAMINED, Stage
from reconciler.manifests.objects import Manifest, dig

RUNBOOK = 'see "Lost quorum" in docs/etcd-disasters.md'


def advanced(state: ClusterState, is_ready: bool) -> Manifest:
    recovery, facts = state.recovery, state.facts
    phase = state.recovery_phase
    if phase is RecoveryPhase.FENCING and not facts.pods and facts.workload and facts.workload.is_observed:
        return recovery if facts.workload.replicas else recovery | {"phase": RecoveryPhase.COMPARING.value}
    if phase is RecoveryPhase.REBUILDING and _is_rebuilt(state):
        return recovery | {"phase": RecoveryPhase.GROWING.value, "source": _source_name(state)}
    if phase in (RecoveryPhase.COMPARING, RecoveryPhase.REBUILDING):
        return recovery | _with_source(state)
    if phase is RecoveryPhase.GROWING and is_ready:
        return recovery | {"phase": RecoveryPhase.TIDYING.value}
    if phase is RecoveryPhase.TIDYING and all(
        facts.run_of(task.id).has_succeeded for task in _tidying(state)
    ):
        return recovery | {"phase": RecoveryPhase.DONE.value}
    return recovery


def _with_source(state: ClusterState) -> Manifest:
    """The status fields for the source. It is chosen in each pass, as claims may be deleted or put back."""
    source = recovery_source.choose(state)
    if isinstance(source, recovery_source.NoSource) or not (source.data or _backup(state)):
        return {"phase": RecoveryPhase.COMPARING.value, "ordinal": None, "revision": None, "source": None}
    name = pod_name(state.resource, source.ordinal) if source.data else recovery_source.FROM_A_BACKUP
    return {
        "phase": RecoveryPhase.REBUILDING.value,
        "ordinal": source.ordinal,
        "revision": source.revision,
        "source": name,
    }


def _has_only_its_origin(state: ClusterState) -> bool:
    """It was restored, and has taken no backup since."""
    return "restoredFrom" in state.status and not backups.last_snapshot(state)


def _replay_target(state: ClusterState) -> Replay:
    if _has_only_its_origin(state):
        return {"toRevision": revision} if (revision := state.status.get("restoredRevision")) else {}
    return {"atLeast": revision} if (revision := dig(state.status, "archive", "lastRevision")) else {}


def _backup(state: ClusterState) -> TaskDetails | None:
    """The backup to recover from, among this cluster's own: the store may hold other clusters' too."""
    status, own_store = state.status, store_of(state.spec.get("backup", {}))
    if _has_only_its_origin(state):
        store = store_of(state.spec.get("restore", {})) or own_store
        return {"store": store, "snapshot": status["restoredFrom"]} if store else None
    lineages = "|".join(state.recovery["lineages"])
    return {"store": own_store, "snapshot": "latest", "lineages": lineages} if own_store else None


def _source_name(state: ClusterState) -> str:
    return replay.describe(state.records[state.recovery["ordinal"]].snapshot or state.recovery["source"])


def tasks(state: ClusterState) -> list[Task]:
    phase = state.recovery_phase
    if phase is RecoveryPhase.TIDYING:
        return [
            task
            for task in _tidying(state)
            if judge(state, Risk.REPLACE_DATA, task.details["ordinal"]).is_safe
        ]
    if phase not in (RecoveryPhase.COMPARING, RecoveryPhase.REBUILDING) or _is_rebuilt(state):
        return []
    return [*_examinations(state), *filter(None, [_rebuilding(state)])]


def _examinations(state: ClusterState) -> list[Task]:
    wanted = ((at, recovery_source.examination(state, at)) for at in recovery_source.usable(state))
    return [task for at, task in wanted if task and task.id not in state.facts.volumes[at].reports]


def _rebuilding(state: ClusterState) -> Task | None:
    ordinal = state.recovery.get("ordinal")
    if ordinal is None or ordinal not in recovery_source.usable(state):
        return None
    if not judge(state, Risk.REPLACE_DATA, ordinal).is_safe:
        return None
    volume = state.facts.volumes[ordinal]
    details = new_cluster_details(state, ordinal, recovery_source.token(state), state.recovery["startTime"])
    if "revision" in state.recovery:
        return recovery_source.task_on(state, TaskKind.REBUILD, ordinal, volume.size, details=details)
    backup = _backup(state)
    if not (backup and volume.record and volume.record.snapshot == recovery_source.backup_mark(state)):
        return None
    plain = recovery_source.task_on(state, TaskKind.RESTORE, ordinal, volume.size, details=details | backup)
    return replay.with_replay(state, plain, _replay_target(state))


def _tidying(state: ClusterState) -> list[Task]:
    """Only the survivor's own volume holds old data."""
    ordinal = state.recovery.get("ordinal")
    if ordinal is None or ordinal not in recovery_source.usable(state):
        return []
    can_share = state.facts.volumes[ordinal].storage.access_mode != "ReadWriteOncePod"
    return (
        [recovery_source.task_on(state, TaskKind.TIDY, ordinal)]
        if can_share and "revision" in state.recovery
        else []
    )


def _is_rebuilt(state: ClusterState) -> bool:
    record = state.records.get(state.recovery.get("ordinal", -1))
    return (
        record is not None and record.stage is Stage.STARTED and record.token == recovery_source.token(state)
    )


def steps(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step]:
    if state.recovery_phase is RecoveryPhase.FENCING or _is_rebuilt(state):
        return
    yield from _note_results(state)
    if state.recovery_phase is not RecoveryPhase.REBUILDING:
        return
    if "revision" not in state.recovery:
        yield from _make_a_claim_for_the_backup(state, desired)
    if (task := _rebuilding(state)) and (result := state.facts.run_of(task.id).result):
        yield _record_the_new_cluster(state, result if task.kind is TaskKind.RESTORE else None)


def _note_results(state: ClusterState) -> Iterator[Step]:
    """Copies each Job's report to its claim, so that the Job can be deleted and release the volume."""
    for task in _examinations(state):
        if (result := state.facts.run_of(task.id).result) is not None:
            ordinal, report = task.details["ordinal"], result.removeprefix("volume: ") or "set aside"
            # Prometheus, which the script asks, writes a large revision with an exponent.
            report = re.sub(r"\d(\.\d+)?e\+\d\d", lambda number: f"{float(number[0]):.0f}", report)
            yield Annotate(
                reason="VolumeExamined",
                message=f"examined {claim_name(state.resource, ordinal)}: {report}",
                ordinal=ordinal,
                volume=state.facts.volumes[ordinal],
                annotations={EXAMINED: f"{task.id} {result}"},
                needs_objects_applied=False,
            )


def _make_a_claim_for_the_backup(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step]:
    """Replaces the empty claim, so that its volume is provisioned in the zone of the backups' claim."""
    ordinal, mark = state.recovery["ordinal"], recovery_source.backup_mark(state)
    if (volume := state.facts.volumes.get(ordinal)) is None:
        record = replace(
            new_record(state, Stage.STARTED), version=versions.newest(state.running_versions), snapshot=mark
        )
        yield create_claims(state, desired, {ordinal: record}, "to restore to")
    elif not volume.is_being_deleted and (
        volume.is_gone or not (volume.record and volume.record.snapshot == mark)
    ):
        yield discard_volume(state, ordinal, "which is empty")


def _record_the_new_cluster(state: ClusterState, snapshot: str | None) -> Step:
    recovery = state.recovery
    ordinal = recovery["ordinal"]
    # The Job's etcd may have raised the data's storage version, so no older one may open it.
    unused = replace(new_record(state, Stage.STARTED), version=state.recovery_version)
    # The new record goes last, so that no two claims ever name different clusters.
    records = {at: unused for at in state.facts.volumes if at != ordinal and state.records.get(at) != unused}
    records[ordinal] = replace(
        unused, size=1, token=recovery_source.token(state), voters=frozenset([ordinal]), snapshot=snapshot
    )
    message = f"made a new cluster from {replay.describe(snapshot or recovery['source'])}"
    if not snapshot:
        message += f", at revision {recovery['revision']}{caveat(state)}"
    return write_records(state, records, "Recovered", message)


def caveat(state: ClusterState) -> str:
    source = recovery_source.choose(state)
    if isinstance(source, recovery_source.RecoverySource) and source.data and not source.data.log_position:
        return (
            ". It may lack the last writes in the survivor's log, which were not yet marked as committed:"
            " to keep those, name the reconciler's image as images.reconciler in --values"
        )
    return ""


def verdict(state: ClusterState) -> Verdict | None:
    if state.phase is not ClusterPhase.RECOVERING or state.recovery_phase is None:
        return None
    phase, wanted = state.recovery_phase, {task.id: task for task in tasks(state)}
    runs = [state.facts.run_of(task_id) for task_id in wanted]
    if failed := next((run for run in runs if run.failure), None):
        return State.STALLED, "RecoveryFailed", f"{failure_of(failed)}, or {RUNBOOK}"
    if phase is not RecoveryPhase.FENCING and not _is_rebuilt(state) and (obstacle := _obstacle(state)):
        return State.STALLED, "RecoveryFailed", obstacle
    doing = {
        RecoveryPhase.FENCING: f"stopping {pod_names(state.resource, state.facts.pods) or 'the old members'}",
        RecoveryPhase.COMPARING: "comparing the volumes",
        RecoveryPhase.REBUILDING: f"making a new cluster from {state.recovery.get('source')}{caveat(state)}",
    }
    problems = [diagnosis.job_problem(state, run, wanted[run.task].details["ordinal"]) for run in runs]
    problems += diagnosis.overdue(state, state.facts.pods.keys() | state.facts.volumes.keys())
    return State.WORKING, "Recovering", "; ".join(filter(None, [doing[phase], *problems]))


def tidying_verdict(state: ClusterState) -> Verdict | None:
    """Reports a stuck clean-up of the old data, for a cluster that would otherwise be Ready."""
    for task in tasks(state):
        run = state.facts.run_of(task.id)
        if problem := failure_of(run) if run.failure else diagnosis.job_problem(state, run):
            return State.WAITING, "Recovering", f"the cluster is healthy, but the old data stays: {problem}"
    return None


def _obstacle(state: ClusterState) -> str | None:
    source = recovery_source.choose(state)
    if isinstance(source, recovery_source.NoSource):
        return source.why if source.is_final else None
    return (
        None
        if source.data or _backup(state)
        else "no volume holds data, and there is no backup: set spec.backup"
    )
