"""How the backups are doing, and the one that a minor upgrade waits for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.driver import Condition, State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.jobs import Run, Task, failure_of
from reconciler.etcd.state.pod_failures import seconds_of
from reconciler.manifests.objects import Manifest, dig, digest


def lineage(found: Survey) -> str:
    """In each snapshot's name, so that one bootstrap's retention never touches another's."""
    return (
        digest(found.token or found.cluster_id or found.resource.uid)[:8]
        if found.resource.uid
        else "00000000"
    )


def own_lineages(found: Survey) -> list[str]:
    """That of the last backup too, as the token is lost with the claims, and changes with a recovery."""
    last = dig(found.status, "backup", "lastSnapshot", default="")
    return sorted({lineage(found), *re.findall(r"Z-([0-9a-f]{8})-", last)})


def before_upgrade(found: Survey) -> Task | None:
    wanted, workload = versions.wanted_version(found.resource), found.facts.workload
    if "backup" not in found.spec or found.phase is not Phase.FORMED or not (workload and workload.replicas):
        return None
    begun = map(versions.minor, [*found.running_versions, workload.version])
    is_refused = versions.why_refused(wanted, found.running_versions, found.spec["etcdOptions"])
    if is_refused or versions.minor(wanted) <= max(begun) or not found.running_versions:
        return None
    return Task("backup", [found.resource.uid, wanted, found.spec["backup"]])


def holds_upgrade(found: Survey) -> bool:
    task = before_upgrade(found)
    return task is not None and not found.facts.run_of(task.id).has_succeeded


def verdict(found: Survey) -> Verdict | None:
    if (task := before_upgrade(found)) is None or (run := found.facts.run_of(task.id)).has_succeeded:
        return None
    if found.leader is None:
        return None  # what keeps the members down says more
    if not run.failure:
        trouble = diagnosis.job_trouble(found, run)
        return (
            State.WORKING,
            "WaitingForBackup",
            f"the upgrade waits for a fresh backup{': ' * bool(trouble)}{trouble}",
        )
    return State.STALLED, "BackupFailed", f"the upgrade waits for a fresh backup: {failure_of(run)}"


@dataclass(frozen=True)
class Report:
    status: Manifest | None = None
    condition: Condition | None = None
    gauges: Mapping[str, float] = field(default_factory=dict)


def report(found: Survey) -> Report:
    """Status remembers what the Jobs said, as they are cleaned up."""
    if "backup" not in found.spec:
        return Report()
    runs = sorted((run for run in found.facts.runs if _is_ours(found, run)), key=lambda run: run.time)
    status = dict(found.status.get("backup", {}))
    for run in runs:
        if run.result and run.time >= status.get("lastSuccessTime", ""):
            status |= {"lastSuccessTime": run.time, "lastSnapshot": run.result}
        elif run.failure and run.time > status.get("lastFailureTime", ""):
            status |= {"lastFailureTime": run.time, "lastFailure": run.failure}
    success = status.get("lastSuccessTime", "")
    slow = (run for run in runs if run.is_running and run.is_old(found.facts.now) and run.time >= success)
    if stuck := list(filter(None, (diagnosis.job_trouble(found, run) for run in slow))):
        condition = Condition("BackedUp", False, "BackupFailing", stuck[-1])
    elif status.get("lastFailureTime", "") > success:
        condition = Condition("BackedUp", False, "BackupFailed", status.get("lastFailure", ""))
    elif success:
        condition = Condition("BackedUp", True, "BackupSucceeded", status["lastSnapshot"])
    else:
        condition = Condition("BackedUp", None, "NoBackupYet")
    gauges = {
        "etcd_backup_last_success_timestamp_seconds": seconds_of(success),
        "etcd_backup_failing": float(condition.holds is False),
    }
    return Report(status or None, condition, gauges)


def is_in_status(found: Survey, run: Run) -> bool:
    key = "lastSuccessTime" if run.has_succeeded else "lastFailureTime"
    return bool(run.time <= dig(found.status, "backup", key, default=""))


def _is_ours(found: Survey, run: Run) -> bool:
    """As opposed to a Job that a deleted resource of this name left behind."""
    created = found.resource.manifest["metadata"].get("creationTimestamp", "")
    return run.task.startswith("backup") and run.time > created
