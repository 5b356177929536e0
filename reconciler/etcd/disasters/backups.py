"""How the backups are doing, and those that a minor upgrade or a request waits for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.driver import Condition, State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.jobs import JobRun, Task, TaskKind, failure_of
from reconciler.etcd.state.pod_failures import seconds_of
from reconciler.etcd.state.requested import RequestName, plan_of
from reconciler.manifests.objects import Manifest, dig, digest


def lineage(state: ClusterState) -> str:
    """An ID of this bootstrap in each snapshot's name, so that retention spares other clusters' backups."""
    return (
        digest(state.token or state.cluster_id or state.resource.uid)[:8]
        if state.resource.uid
        else "00000000"
    )


def own_lineages(state: ClusterState) -> list[str]:
    """The current lineage and the last backup's. They differ once the claims are lost, or after recovery."""
    last = dig(state.status, "backup", "lastSnapshot", default="")
    return sorted({lineage(state), *re.findall(r"Z-([0-9a-f]{8})-", last)})


def before_upgrade(state: ClusterState) -> Task | None:
    wanted, workload = versions.wanted_version(state.resource), state.facts.workload
    if (
        "backup" not in state.spec
        or state.phase is not ClusterPhase.FORMED
        or not (workload and workload.replicas)
    ):
        return None
    begun = map(versions.minor, [*state.running_versions, workload.version])
    is_refused = versions.why_refused(wanted, state.running_versions, state.spec["etcdOptions"])
    if is_refused or versions.minor(wanted) <= max(begun) or not state.running_versions:
        return None
    return Task(TaskKind.BACKUP, [state.resource.uid, wanted, state.spec["backup"]])


def requested_task(state: ClusterState) -> Task:
    request, plan = state.resource.request, plan_of(state, RequestName.BACKUP)
    return Task(TaskKind.BACKUP, [state.resource.uid, request and request.id, plan.get("startTime")])


def on_request(state: ClusterState) -> Task | None:
    """A Job that was seen and is gone is not made again, as it may have stored its backup."""
    plan = plan_of(state, RequestName.BACKUP)
    if not plan or "backup" not in state.spec or state.phase is not ClusterPhase.FORMED:
        return None
    task = requested_task(state)
    is_gone = "job" in plan and state.facts.are_runs_known and not state.facts.run_of(task.id).name
    return None if is_gone else task


def holds_upgrade(state: ClusterState) -> bool:
    task = before_upgrade(state)
    return task is not None and not state.facts.run_of(task.id).has_succeeded


def verdict(state: ClusterState) -> Verdict | None:
    if (task := before_upgrade(state)) is None or (run := state.facts.run_of(task.id)).has_succeeded:
        return None
    if state.leader is None:
        return None  # the reason why the members are down is more useful
    if not run.failure:
        problem = diagnosis.job_problem(state, run)
        return (
            State.WORKING,
            "WaitingForBackup",
            f"the upgrade waits for a fresh backup{': ' * bool(problem)}{problem}",
        )
    return State.STALLED, "BackupFailed", f"the upgrade waits for a fresh backup: {failure_of(run)}"


@dataclass(frozen=True)
class BackupReport:
    status: Manifest | None = None
    condition: Condition | None = None
    gauges: Mapping[str, float] = field(default_factory=dict)


def report(state: ClusterState) -> BackupReport:
    """Merges the Jobs' results into status.backup, which keeps them after the Jobs are deleted."""
    if "backup" not in state.spec:
        return BackupReport()
    runs = sorted((run for run in state.facts.runs if _is_ours(state, run)), key=lambda run: run.time)
    status = dict(state.status.get("backup", {}))
    for run in runs:
        if run.result and run.time >= status.get("lastSuccessTime", ""):
            status |= {"lastSuccessTime": run.time, "lastSnapshot": run.result}
        elif run.failure and run.time > status.get("lastFailureTime", ""):
            status |= {"lastFailureTime": run.time, "lastFailure": run.failure}
    success = status.get("lastSuccessTime", "")
    slow = (run for run in runs if run.is_running and run.is_old(state.facts.now) and run.time >= success)
    if stuck := list(filter(None, (diagnosis.job_problem(state, run) for run in slow))):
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
    return BackupReport(status or None, condition, gauges)


def is_in_status(state: ClusterState, run: JobRun) -> bool:
    key = "lastSuccessTime" if run.has_succeeded else "lastFailureTime"
    return bool(run.time <= dig(state.status, "backup", key, default=""))


def _is_ours(state: ClusterState, run: JobRun) -> bool:
    """A backup Job of this resource, and not one that a deleted resource of this name left behind."""
    created = state.resource.manifest["metadata"].get("creationTimestamp", "")
    return run.kind is TaskKind.BACKUP and run.time > created
