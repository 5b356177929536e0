"""Makes a new cluster from the newest survivor, once a majority's data is gone and a person asks for it.

Its phase is in status, and each phase begins in the pass after that was written. If status is lost, nothing
else is: the cluster stalls again, and a new request finds the data that was set aside.
"""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd.actions import Step
from reconciler.etcd.disasters.jobs import Task, failure_of
from reconciler.etcd.disasters.restoring import founding, store_of
from reconciler.etcd.names import pod_name
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.steps.volumes import create_claims, write_records
from reconciler.etcd.survey import Phase, Survey
from reconciler.etcd.verdict import Verdict
from reconciler.manifests.objects import Json, Manifest, dig

RUNBOOK = 'see "Lost quorum" in docs/etcd-disasters.md'


def advanced(found: Survey, is_ready: bool) -> Manifest:
    recovery, facts = found.recovery, found.facts
    phase = recovery.get("phase")
    if phase == "Fencing" and not facts.pods and facts.workload and facts.workload.is_observed:
        return recovery if facts.workload.replicas else recovery | {"phase": "Comparing"}
    if phase == "Comparing" and (choice := _choice(found)):
        return recovery | choice | {"phase": "Rebuilding"}
    if phase == "Rebuilding" and _is_rebuilt(found):
        return recovery | {"phase": "Growing", "source": _source(found)}
    if phase == "Rebuilding" and "revision" in recovery and recovery["ordinal"] not in _usable(found):
        return recovery | {"phase": "Comparing", "ordinal": None, "revision": None, "source": None}
    if phase == "Growing" and is_ready:
        return recovery | {"phase": "Tidying"}
    if phase == "Tidying" and all(facts.run_of(task.id).has_succeeded for task in tasks(found)):
        return recovery | {"phase": "Done"}
    return recovery


def _usable(found: Survey) -> list[int]:
    return [
        at for at, volume in found.facts.volumes.items() if not (volume.is_being_deleted or volume.is_gone)
    ]


def _token(found: Survey) -> str:
    return f"{found.resource.uid}-{found.recovery['startTime']}"


def _task(found: Survey, kind: str, ordinal: int, **details: Json) -> Task:
    inputs = [_token(found), found.facts.volumes[ordinal].claim.get("metadata", {}).get("uid")]
    times = {key: found.recovery.get(key, "") for key in ("startTime", "lastDoneTime")}
    return Task(kind, inputs, {"ordinal": ordinal, **times, **details})


def _backup(found: Survey) -> Manifest | None:
    """Only this cluster's own: a folder may hold another's, or those that a restore passed over."""
    status, own_store = found.status, store_of(found.spec.get("backup", {}))
    if "restoredFrom" in status and not dig(status, "backup", "lastSnapshot"):
        store = store_of(found.spec.get("restore", {})) or own_store
        return {"store": store, "snapshot": status["restoredFrom"]} if store else None
    lineages = "|".join(found.recovery["lineages"])
    return {"store": own_store, "snapshot": "latest", "lineages": lineages} if own_store else None


def _source(found: Survey) -> str:
    runs = (found.facts.run_of(task.id) for task in tasks(found) if task.kind == "restore")
    return next((run.message for run in runs if run.has_succeeded), "") or str(found.recovery["source"])


def tasks(found: Survey) -> list[Task]:
    recovery = found.recovery
    phase, ordinal = recovery.get("phase"), recovery.get("ordinal")
    if phase == "Comparing":
        return [
            _task(found, "compare" if at in recovery["candidates"] else "fence", at) for at in _usable(found)
        ]
    if ordinal is None or ordinal not in _usable(found):
        return []
    if phase == "Rebuilding":
        details = founding(found, ordinal, _token(found), recovery["startTime"])
        if "revision" in recovery:
            return [_task(found, "rebuild", **details)]
        return [_task(found, "restore", **details, **backup)] if (backup := _backup(found)) else []
    can_share = found.facts.volumes[ordinal].storage.access_mode != "ReadWriteOncePod"
    return [_task(found, "tidy", ordinal)] * (
        phase == "Tidying" and can_share and ordinal in found.facts.pods
    )


def _choice(found: Survey) -> Manifest | None:
    revisions = {}
    for task in tasks(found):
        run = found.facts.run_of(task.id)
        if not (run.has_succeeded and (run.message or task.kind == "fence")):
            return None
        if run.message.startswith("revision "):
            revisions[task.details["ordinal"]] = int(float(run.message.split()[1]))
    if revisions:
        newest = max(revisions, key=lambda at: revisions[at])
        return {"ordinal": newest, "revision": revisions[newest], "source": pod_name(found.resource, newest)}
    free = [
        *_usable(found),
        *(at for at in range(len(found.facts.volumes) + 1) if at not in found.facts.volumes),
    ]
    return {"ordinal": free[0], "source": "the latest backup"} if _backup(found) else None


def _is_rebuilt(found: Survey) -> bool:
    record = found.records.get(found.recovery["ordinal"])
    return record is not None and record.stage is Stage.STARTED and record.token == _token(found)


def next_step(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    recovery = found.recovery
    if recovery["phase"] != "Rebuilding" or _is_rebuilt(found):
        return None
    ordinal, unused = recovery["ordinal"], Record(Stage.STARTED, is_tls=found.is_tls)
    if ordinal not in found.facts.volumes and "revision" not in recovery:
        return create_claims(found, desired, {ordinal: unused}, "to restore to")
    if not any(found.facts.run_of(task.id).has_succeeded for task in tasks(found)):
        return None
    # The new record goes last, so that no two claims ever name different clusters.
    records = {at: unused for at in found.facts.volumes if at != ordinal and found.records.get(at) != unused}
    records[ordinal] = replace(
        unused, size=1, token=_token(found), version=found.current_version, voters=frozenset([ordinal])
    )
    revision = f", at revision {recovery['revision']}" if "revision" in recovery else ""
    return write_records(found, records, "Recovered", f"made a new cluster from {_source(found)}{revision}")


def verdict(found: Survey) -> Verdict | None:
    if found.phase is not Phase.RECOVERING:
        return None
    phase, runs = found.recovery["phase"], [found.facts.run_of(task.id) for task in tasks(found)]
    for run in runs:
        if run.has_succeeded is False:
            return State.STALLED, "RecoveryFailed", f"{failure_of(run)}, or {RUNBOOK}"
    is_compared = phase == "Comparing" and all(run.has_succeeded and run.message for run in runs)
    if (is_compared and not _choice(found)) or (phase == "Rebuilding" and _lacks_its_source(found)):
        return (
            State.STALLED,
            "RecoveryFailed",
            "no volume holds data, and there is no backup: set spec.backup",
        )
    doing = {
        "Fencing": "stopping the old members",
        "Comparing": "comparing their volumes",
        "Rebuilding": f"making a new cluster from {found.recovery.get('source')}",
    }
    troubles = [f"{run.name}: {run.message}" for run in runs if run.has_succeeded is None and run.message]
    return State.WORKING, "Recovering", "; ".join([doing[phase], *troubles])


def _lacks_its_source(found: Survey) -> bool:
    return "revision" not in found.recovery and not _backup(found)
