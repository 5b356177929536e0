"""How the backups are doing, and those that a minor upgrade or a request waits for."""

import re

from reconciler.driver import Condition, State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters.scheduled import History, Report
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.jobs import Task, TaskKind, failure_of
from reconciler.etcd.state.requested import RequestName, plan_of
from reconciler.manifests.objects import dig, digest


def lineage(state: ClusterState) -> str:
    """An ID of this bootstrap in each snapshot's name, so that retention spares other clusters' backups."""
    if not state.resource.uid:
        return "00000000"
    name = state.token or state.cluster_id or state.resource.uid
    return digest([name, state.origin] if state.origin else name)[:8]


def last_snapshot(state: ClusterState) -> str:
    """The newest backup that a Job or the archiver is known to have taken, or ""."""
    return str(max(dig(state.status, part, "lastSnapshot", default="") for part in ("backup", "archive")))


def own_lineages(state: ClusterState) -> list[str]:
    """The current lineage and the last backup's. They differ once the claims are lost, or after recovery."""
    return sorted({lineage(state), *re.findall(r"Z-([0-9a-f]{8})-", last_snapshot(state))})


def before_upgrade(state: ClusterState) -> Task | None:
    wanted, workload = versions.wanted_version(state.resource), state.facts.workload
    if (
        "backup" not in state.spec
        or state.phase is not ClusterPhase.FORMED
        or not (workload and workload.replicas)
        or state.behind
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


def report(state: ClusterState) -> Report:
    if "backup" not in state.spec:
        return Report()
    history = History.of(state, TaskKind.BACKUP, lambda run: {"lastSnapshot": run.result})
    status = history.status
    if history.stuck:
        condition = Condition("BackedUp", False, "BackupFailing", history.stuck)
    elif history.has_failed:
        condition = Condition("BackedUp", False, "BackupFailed", status.get("lastFailure", ""))
    elif status.get("lastSuccessTime"):
        condition = Condition("BackedUp", True, "BackupSucceeded", status["lastSnapshot"])
    else:
        condition = Condition("BackedUp", None, "NoBackupYet")
    gauges = {
        "etcd_backup_last_success_timestamp_seconds": history.success_timestamp,
        "etcd_backup_failing": float(condition.holds is False),
    }
    return Report(status or None, condition, gauges)
