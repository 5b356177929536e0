"""How the drills are doing. Each restores the newest backup into scratch space, and starts etcd on it."""

from reconciler.driver import Condition
from reconciler.etcd.disasters.scheduled import History, Report
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.jobs import DRILL_RESULT, JobRun, TaskKind
from reconciler.etcd.state.pod_failures import seconds_of
from reconciler.manifests.objects import Manifest, dig


def report(state: ClusterState) -> Report:
    if dig(state.spec, "backup", "drill") is None:
        return Report()
    history = History.of(state, TaskKind.DRILL, _details)
    status = history.status
    if history.stuck:
        condition = Condition("Restorable", False, "DrillFailing", history.stuck)
    elif history.has_failed:
        condition = Condition("Restorable", False, "DrillFailed", status.get("lastFailure", ""))
    elif "lastSuccessTime" in status:
        message = (
            f"restored {status['lastSnapshot']}, at revision {status['revision']}, in {status['seconds']} s"
        )
        condition = Condition("Restorable", True, "DrillSucceeded", message)
    else:
        condition = Condition("Restorable", None, "NoDrillYet")
    gauges = {
        "etcd_drill_last_success_timestamp_seconds": history.success_timestamp,
        "etcd_drill_duration_seconds": float(status.get("seconds", 0)),
        "etcd_drill_failing": float(condition.holds is False),
    }
    return Report(status or None, condition, gauges)


def _details(run: JobRun) -> Manifest:
    result = DRILL_RESULT.fullmatch(run.result or "")
    assert result
    seconds = seconds_of(run.time) - seconds_of(run.job["metadata"]["creationTimestamp"])
    # The revision comes from a metric, so it may have an exponent.
    return {"lastSnapshot": result[1], "revision": int(float(result[2])), "seconds": max(0, round(seconds))}
