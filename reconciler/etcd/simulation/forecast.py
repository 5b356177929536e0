"""Predicts the steps for a changed spec or a request, and what goes with a deleted resource."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import Deletion, Forecast, PlannedStep, RequestProgress, RequestState, Resource
from reconciler.etcd.actions.claims import create_claims
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.decide import decide
from reconciler.etcd.disasters import archive, recovery_requests
from reconciler.etcd.join import progress
from reconciler.etcd.names import pod_names
from reconciler.etcd.simulation.model import ClusterModel, assumed_old_cluster
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.facts import Facts
from reconciler.etcd.state.jobs import TaskKind
from reconciler.etcd.state.join_record import JoinPhase
from reconciler.etcd.state.requested import RequestName
from reconciler.etcd.state.workload import changes_only_the_gate
from reconciler.etcd.steps import auth
from reconciler.etcd.values import values
from reconciler.manifests.objects import Manifest

_MAX_PASSES = 500


def forecast(
    state: ClusterState, desired: Sequence[Manifest], *, changes_pods: bool
) -> Forecast[Facts] | None:
    """Runs `decide` against the model until nothing changes. None unless there is a cluster."""
    if state.resource.request and state.resource.request.name == RequestName.RECOVER:
        return _recovery(state)
    is_joining = bool(state.old.listed) and state.leader is not None
    if not (is_joining or (state.phase is ClusterPhase.FORMED and state.voters)):
        return None
    model = ClusterModel(state)
    steps = list(filter(None, [auth.pending_switch(state), archive.pending_start(state)]))
    stateful_set, workload = (
        next(item for item in desired if item["kind"] == "StatefulSet"),
        state.facts.workload,
    )
    if changes_pods and not (workload and changes_only_the_gate(workload, stateful_set)):
        model.outdate_pods()
    steps += _apply(model, state)
    model.run_controllers()
    lowest, first_leader, size = model.tolerance, model.leader, len(model.voters)
    lowest_in_a_restart, resource = size, state.resource
    for _ in range(_MAX_PASSES):
        facts = model.facts()
        current = ClusterState(resource, facts)
        steps += _apply(model, current)
        decision = decide(current, desired)
        resource = _after(resource, decision.request)
        if isinstance(step := decision.action, Step):
            model.take(step)
            if step.preview:
                steps.append(PlannedStep(step.reason, step.preview))
        lowest = min(lowest, model.tolerance)
        if isinstance(step, ReplacePod):
            lowest_in_a_restart = min(lowest_in_a_restart, model.tolerance)
        model.run_controllers()
        if step is None and model.facts() == facts and resource == current.resource:
            break
    leader = None if first_leader is None else state.name_of(first_leader)
    remark = f"{_risk(lowest, is_in_a_restart=lowest == lowest_in_a_restart)} {_assumption(size, leader)}"
    if current.join and current.join.course is JoinPhase.JOINING:
        remark += f" The old members stay until the request {RequestName.RETIRE_OLD_MEMBERS}."
    return Forecast(steps, remark, replace(model.facts(), tls=state.facts.tls))


def forecast_creation(resource: Resource, desired: Sequence[Manifest]) -> Forecast[Facts] | None:
    """Only a join has steps worth listing, as it changes a cluster that is running."""
    if "join" not in resource.spec:
        return None
    return forecast(
        ClusterState(resource, Facts(old=assumed_old_cluster(resource))), desired, changes_pods=False
    )


def _apply(model: ClusterModel, state: ClusterState) -> list[PlannedStep]:
    """The backups that this starts."""
    before = model.runs
    model.apply(values(state))
    started = [run for run in model.runs if run.kind is TaskKind.BACKUP and run not in before]
    return [PlannedStep("WaitingForBackup", "take a backup") for _ in started]


def _after(resource: Resource, answer: RequestProgress | None) -> Resource:
    """The resource as the engine gives it to the next pass."""
    if not (resource.request and answer and answer.state is RequestState.RUNNING):
        return replace(resource, request=None)
    return replace(resource, request=replace(resource.request, notes=answer.notes))


def _recovery(state: ClusterState) -> Forecast[Facts] | None:
    """Lists the phases. The model cannot run them, as only their Jobs find out what the volumes hold."""
    if recovery_requests.why_no_recovery(state):
        return None
    volumes = pod_names(state.resource, recovery_requests.candidates(state) or ())
    is_running = any(pod.runs_etcd for pod in state.facts.pods.values())
    steps = [
        *[PlannedStep("Recovering", "check that the recovery's pods would run")] * is_running,
        PlannedStep("Recovering", "stop every member"),
        PlannedStep(
            "VolumeExamined", f"set the data aside{f', and compare that of {volumes}' * bool(volumes)}"
        ),
        PlannedStep(
            "Recovered", "make a new cluster from the newest data, or from a backup if there is none"
        ),
        PlannedStep("VolumeDiscarded", "delete the other members' claims"),
        *[PlannedStep("LearnerAdded", "add the other members as learners, and promote them")]
        * (state.size > 1),
        PlannedStep("Recovering", "delete the data that was set aside"),
    ]
    remark = f"No member serves until the new cluster is made. {recovery_requests.price(state)}"
    return Forecast(steps, f"{remark}Writes that the chosen data lacks are lost.", state.facts)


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
    if progress.for_templates(state):
        return Deletion()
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
