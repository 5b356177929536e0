"""Makes a new cluster from the newest data on the volumes, once a person has asked for it.

Its phase is in status, and each phase begins in the pass after that was written. If status is lost, nothing
else is: the cluster stalls again, and a new request finds the data that was set aside.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.actions.claims import create_claims, new_record, write_records
from reconciler.etcd.actions.objects import Annotate, DiscardVolume, Step
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters.restoring import founding, store_of
from reconciler.etcd.names import claim_name, pod_name, pod_names
from reconciler.etcd.safety import Risk, judge
from reconciler.etcd.state import recovery_source
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.jobs import Task, failure_of
from reconciler.etcd.state.records import EXAMINED, Stage
from reconciler.manifests.objects import Manifest, dig

RUNBOOK = 'see "Lost quorum" in docs/etcd-disasters.md'


def advanced(found: Survey, is_ready: bool) -> Manifest:
    recovery, facts = found.recovery, found.facts
    phase = recovery.get("phase")
    if phase == "Fencing" and not facts.pods and facts.workload and facts.workload.is_observed:
        return recovery if facts.workload.replicas else recovery | {"phase": "Comparing"}
    if phase == "Rebuilding" and _is_rebuilt(found):
        return recovery | {"phase": "Growing", "source": _source_name(found)}
    if phase in ("Comparing", "Rebuilding"):
        return recovery | _with_source(found)
    if phase == "Growing" and is_ready:
        return recovery | {"phase": "Tidying"}
    if phase == "Tidying" and all(facts.run_of(task.id).has_succeeded for task in _tidying(found)):
        return recovery | {"phase": "Done"}
    return recovery


def _with_source(found: Survey) -> Manifest:
    """Chosen anew in each pass, as a claim may be deleted or put back at any time."""
    source = recovery_source.choose(found)
    if isinstance(source, recovery_source.NoSource) or not (source.data or _backup(found)):
        return {"phase": "Comparing", "ordinal": None, "revision": None, "source": None}
    name = pod_name(found.resource, source.ordinal) if source.data else recovery_source.FROM_A_BACKUP
    return {"phase": "Rebuilding", "ordinal": source.ordinal, "revision": source.revision, "source": name}


def _backup(found: Survey) -> Manifest | None:
    """Only this cluster's own: a folder may hold another's, or those that a restore passed over."""
    status, own_store = found.status, store_of(found.spec.get("backup", {}))
    if "restoredFrom" in status and not dig(status, "backup", "lastSnapshot"):
        store = store_of(found.spec.get("restore", {})) or own_store
        return {"store": store, "snapshot": status["restoredFrom"]} if store else None
    lineages = "|".join(found.recovery["lineages"])
    return {"store": own_store, "snapshot": "latest", "lineages": lineages} if own_store else None


def _source_name(found: Survey) -> str:
    return found.records[found.recovery["ordinal"]].snapshot or str(found.recovery["source"])


def tasks(found: Survey) -> list[Task]:
    phase = found.recovery.get("phase")
    if phase == "Tidying":
        return [
            task
            for task in _tidying(found)
            if judge(found, Risk.REPLACE_DATA, task.details["ordinal"]).is_safe
        ]
    if phase not in ("Comparing", "Rebuilding") or _is_rebuilt(found):
        return []
    return [*_examinations(found), *filter(None, [_rebuilding(found)])]


def _examinations(found: Survey) -> list[Task]:
    wanted = ((at, recovery_source.examination(found, at)) for at in recovery_source.usable(found))
    return [task for at, task in wanted if task and task.id not in found.facts.volumes[at].reports]


def _rebuilding(found: Survey) -> Task | None:
    ordinal = found.recovery.get("ordinal")
    if ordinal is None or ordinal not in recovery_source.usable(found):
        return None
    if not judge(found, Risk.REPLACE_DATA, ordinal).is_safe:
        return None
    volume = found.facts.volumes[ordinal]
    details = founding(found, ordinal, recovery_source.token(found), found.recovery["startTime"])
    if "revision" in found.recovery:
        return recovery_source.task_on(found, "rebuild", ordinal, volume.size, **details)
    backup = _backup(found)
    is_ready = backup and volume.record and volume.record.snapshot == recovery_source.backup_mark(found)
    return (
        recovery_source.task_on(found, "restore", ordinal, volume.size, **details, **backup or {})
        if is_ready
        else None
    )


def _tidying(found: Survey) -> list[Task]:
    """Only the survivor's own volume holds old data."""
    ordinal = found.recovery.get("ordinal")
    if ordinal is None or ordinal not in recovery_source.usable(found):
        return []
    can_share = found.facts.volumes[ordinal].storage.access_mode != "ReadWriteOncePod"
    return (
        [recovery_source.task_on(found, "tidy", ordinal)]
        if can_share and "revision" in found.recovery
        else []
    )


def _is_rebuilt(found: Survey) -> bool:
    record = found.records.get(found.recovery.get("ordinal", -1))
    return (
        record is not None and record.stage is Stage.STARTED and record.token == recovery_source.token(found)
    )


def steps(found: Survey, desired: Sequence[Manifest]) -> Iterator[Step]:
    if found.recovery["phase"] == "Fencing" or _is_rebuilt(found):
        return
    yield from _note_results(found)
    if found.recovery["phase"] != "Rebuilding":
        return
    if "revision" not in found.recovery:
        yield from _make_a_claim_for_the_backup(found, desired)
    if (task := _rebuilding(found)) and (result := found.facts.run_of(task.id).result):
        yield _record_the_new_cluster(found, result if task.kind == "restore" else None)


def _note_results(found: Survey) -> Iterator[Step]:
    """On the claim, so that the Job can go: a sidecar may keep its pod, and with it the volume, in use."""
    for task in _examinations(found):
        if (result := found.facts.run_of(task.id).result) is not None:
            ordinal, report = task.details["ordinal"], result.removeprefix("volume: ") or "set aside"
            yield Annotate(
                reason="VolumeExamined",
                message=f"examined {claim_name(found.resource, ordinal)}: {report}",
                ordinal=ordinal,
                volume=found.facts.volumes[ordinal],
                annotations={EXAMINED: f"{task.id} {result}"},
                needs_objects_applied=False,
            )


def _make_a_claim_for_the_backup(found: Survey, desired: Sequence[Manifest]) -> Iterator[Step]:
    """A new one, which gets its volume in the zone of a claim that holds the backups."""
    ordinal, mark = found.recovery["ordinal"], recovery_source.backup_mark(found)
    if (volume := found.facts.volumes.get(ordinal)) is None:
        record = replace(
            new_record(found, Stage.STARTED), version=versions.newest(found.running_versions), snapshot=mark
        )
        yield create_claims(found, desired, {ordinal: record}, "to restore to")
    elif not volume.is_being_deleted and (
        volume.is_gone or not (volume.record and volume.record.snapshot == mark)
    ):
        message = f"deleted the claim {claim_name(found.resource, ordinal)}, which is empty"
        yield DiscardVolume(
            reason="VolumeDiscarded", message=message, ordinal=ordinal, volume=volume, pod=None
        )


def _record_the_new_cluster(found: Survey, snapshot: str | None) -> Step:
    recovery = found.recovery
    ordinal = recovery["ordinal"]
    # The Job's etcd may have raised the data's storage version, so no older one may open it.
    unused = replace(new_record(found, Stage.STARTED), version=found.recovery_version)
    # The new record goes last, so that no two claims ever name different clusters.
    records = {at: unused for at in found.facts.volumes if at != ordinal and found.records.get(at) != unused}
    records[ordinal] = replace(
        unused, size=1, token=recovery_source.token(found), voters=frozenset([ordinal]), snapshot=snapshot
    )
    message = f"made a new cluster from {snapshot or recovery['source']}"
    if not snapshot:
        message += f", at revision {recovery['revision']}{_caveat(found)}"
    return write_records(found, records, "Recovered", message)


def _caveat(found: Survey) -> str:
    source = recovery_source.choose(found)
    if isinstance(source, recovery_source.Source) and source.data and not source.data.log_position:
        return (
            ". It may lack the last writes in the survivor's log, which were not yet marked as committed:"
            " to keep those, name the reconciler's image as images.reconciler in --values"
        )
    return ""


def verdict(found: Survey) -> Verdict | None:
    if found.phase is not Phase.RECOVERING:
        return None
    phase, wanted = found.recovery["phase"], {task.id: task for task in tasks(found)}
    runs = [found.facts.run_of(task_id) for task_id in wanted]
    if failed := next((run for run in runs if run.failure), None):
        return State.STALLED, "RecoveryFailed", f"{failure_of(failed)}, or {RUNBOOK}"
    if phase != "Fencing" and not _is_rebuilt(found) and (obstacle := _obstacle(found)):
        return State.STALLED, "RecoveryFailed", obstacle
    doing = {
        "Fencing": f"stopping {pod_names(found.resource, found.facts.pods) or 'the old members'}",
        "Comparing": "comparing the volumes",
        "Rebuilding": f"making a new cluster from {found.recovery.get('source')}{_caveat(found)}",
    }
    troubles = [diagnosis.job_trouble(found, run, wanted[run.task].details["ordinal"]) for run in runs]
    troubles += diagnosis.overdue(found, found.facts.pods.keys() | found.facts.volumes.keys())
    return State.WORKING, "Recovering", "; ".join(filter(None, [doing[phase], *troubles]))


def tidying_verdict(found: Survey) -> Verdict | None:
    """For a cluster that would otherwise be Ready."""
    for task in tasks(found):
        run = found.facts.run_of(task.id)
        if trouble := failure_of(run) if run.failure else diagnosis.job_trouble(found, run):
            return State.WAITING, "Recovering", f"the cluster is healthy, but the old data stays: {trouble}"
    return None


def _obstacle(found: Survey) -> str | None:
    source = recovery_source.choose(found)
    if isinstance(source, recovery_source.NoSource):
        return source.why if source.is_final else None
    return (
        None
        if source.data or _backup(found)
        else "no volume holds data, and there is no backup: set spec.backup"
    )
