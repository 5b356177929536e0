"""The Job that tries the old members' peer URLs from a pod, and stores a snapshot of their cluster."""

from reconciler.driver import State
from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.join import checks
from reconciler.etcd.names import address_in
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.jobs import Task, TaskKind, failure_of
from reconciler.manifests.objects import Json, digest

# How files/reach-peers.sh begins its error.
_UNREACHABLE = "no connection to"


def task(state: ClusterState) -> Task | None:
    """None while a check fails. That deletes the Job, so a snapshot is never older than the last repair."""
    if state.phase is not ClusterPhase.CHECKING_JOIN or not state.size or checks.first_failure(state):
        return None
    if (passwords := state.facts.passwords) and passwords.wanted not in (None, passwords.in_use):
        return None  # the Job's password has yet to be stored
    inputs = [state.resource.uid, state.old_cluster_id, _details(state)]
    return Task(TaskKind.JOIN, [*inputs, state.spec["backup"], state.spec["version"]])


def _details(state: ClusterState) -> dict[str, Json]:
    addresses = filter(None, (address_in(member.peer_url) for member in state.old.listed.values()))
    return {
        "endpoint": state.spec["join"]["endpoints"][0],
        "peers": [f"{host}:{port}" for host, port in addresses],
        # Of its own, so that the retention of later backups spares it.
        "lineage": digest(["join", state.resource.uid, state.old_cluster_id])[:8],
    }


def for_templates(state: ClusterState) -> list[dict[str, Json]]:
    return [wanted.for_templates() | _details(state)] if (wanted := task(state)) else []


def stored(state: ClusterState) -> str | None:
    """The snapshot's name, once every check has passed and the Job has succeeded."""
    return state.facts.run_of(wanted.id).result if (wanted := task(state)) else None


def verdict(state: ClusterState, wanted: Task) -> Verdict:
    run = state.facts.run_of(wanted.id)
    if run.has_lost_its_result and run.is_old(state.facts.now):
        return State.STALLED, "JoinSnapshotFailed", f"the pod of {run.name} is gone: delete that Job"
    if run.failure and run.failure.startswith(_UNREACHABLE):
        remedy = f"Let this resource's pods resolve and reach it, and delete the Job {run.name}"
        return State.STALLED, "JoinUnreachable", f"a pod gets {run.failure}. {remedy}"
    if run.failure:
        message = f"the snapshot from the first of spec.join.endpoints failed: {failure_of(run)}"
        return State.STALLED, "JoinSnapshotFailed", message
    doing = ["taking a snapshot of the old cluster", diagnosis.job_problem(state, run)]
    return State.WORKING, "WaitingForBackup", ": ".join(filter(None, doing))
