"""Predicts the steps for a changed spec, and what goes with a deleted resource."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import Deletion, Forecast, PlannedStep
from reconciler.etcd.actions.claims import create_claims
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.decide import decide
from reconciler.etcd.names import pod_name
from reconciler.etcd.simulation.model import ClusterModel
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.facts import Facts
from reconciler.etcd.state.jobs import TaskKind
from reconciler.etcd.state.workload import changes_only_the_gate
from reconciler.etcd.values import values
from reconciler.manifests.objects import Manifest

_MAX_PASSES = 500


def forecast(
    state: ClusterState, desired: Sequence[Manifest], *, changes_pods: bool
) -> Forecast[Facts] | None:
    """Runs `decide` against the model until nothing changes. None unless the cluster has formed."""
    if state.phase is not ClusterPhase.FORMED or not state.voters:
        return None
    model, steps = ClusterModel(state), []
    stateful_set, workload = (
        next(item for item in desired if item["kind"] == "StatefulSet"),
        state.facts.workload,
    )
    if changes_pods and not (workload and changes_only_the_gate(workload, stateful_set)):
        model.outdate_pods()
    model.apply(values(state))
    if any(run.kind is TaskKind.BACKUP for run in model.runs):
        steps.append(PlannedStep("WaitingForBackup", "take a backup"))
    model.run_controllers()
    lowest, first_leader, size = model.tolerance, model.leader, len(model.voters)
    lowest_in_a_restart = size
    for _ in range(_MAX_PASSES):
        facts = model.facts()
        current = ClusterState(state.resource, facts)
        model.apply(values(current))
        if isinstance(step := decide(current, desired).action, Step):
            model.take(step)
            if step.preview:
                steps.append(PlannedStep(step.reason, step.preview))
        lowest = min(lowest, model.tolerance)
        if isinstance(step, ReplacePod):
            lowest_in_a_restart = min(lowest_in_a_restart, model.tolerance)
        model.run_controllers()
        if step is None and model.facts() == facts:
            break
    leader = None if first_leader is None else pod_name(state.resource, first_leader)
    remark = f"{_risk(lowest, is_in_a_restart=lowest == lowest_in_a_restart)} {_assumption(size, leader)}"
    return Forecast(steps, remark, replace(model.facts(), tls=state.facts.tls))


def _risk(tolerance: int, *, is_in_a_restart: bool) -> str:
    when = "While a member restarts" if is_in_a_restart else "At the riskiest point"
    if tolerance < 0:
        return f"{when}, the cluster is unavailable."
    failures = f"{tolerance + 1} more failures" if tolerance else "one more failure"
    return f"{when}, {failures} would lose quorum."


def _assumption(size: int, leader: str | None) -> str:
    if size == 1:
        return "Assumes that the only member is healthy."
    return f"Assumes {size} healthy members" + (f", with {leader} as the leader." if leader else ".")


def deleted_with(state: ClusterState, desired: Sequence[Manifest]) -> Deletion:
    storage = state.spec["storageSpec"]
    if storage.get("ephemeral"):
        return Deletion(warning="the data is ephemeral, and goes with the pods")
    if storage.get("whenDeleted") != "Delete":
        return Deletion()
    claims = create_claims(state, desired, state.records, "").claims.values()
    # The annotations are the driver's records, which only the cluster knows.
    return Deletion(
        [
            claim | {"metadata": {"name": claim["metadata"]["name"], "namespace": state.resource.namespace}}
            for claim in claims
        ]
    )
