"""Restarts members for a new pod template or a request: one at a time, the sick first, the leader last."""

from collections.abc import Collection, Iterator

from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.names import pod_name
from reconciler.etcd.state import requested
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.data_loss import is_quorum_lost
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps.joining import is_complete_and_healthy
from reconciler.etcd.steps.leadership import move_leader_from
from reconciler.etcd.tls.trust import is_cut_off


def _candidates(state: ClusterState, also: Collection[int] = ()) -> list[int]:
    volumes = state.facts.volumes
    return [
        at
        for at, pod in sorted(state.facts.pods.items(), reverse=True)
        if (pod.is_outdated or at in also)
        and not pod.is_going_away
        and not (state.stage(at) is Stage.STARTED and volumes[at].is_lost_with_pod)
    ]


def restart_unhealthy(state: ClusterState) -> Iterator[Step]:
    pods, workload = state.facts.pods, state.facts.workload
    for at in _candidates(state):
        if not (pods[at].runs_etcd or pods[at].is_ready):
            yield _replace(state, at, "which did not run and had an older pod template")
    has_better_gate = bool(workload and workload.has_reporting_gate and workload.is_observed)
    for at, pod in pods.items():
        is_unexplained = pod.has_lost_its_log or (pod.legacy_gate_refuses and has_better_gate)
        if is_unexplained and not (pod.is_going_away or pod.is_ready or at in state.facts.answers):
            yield _replace(state, at, "which found no log, so that a new pod examines its volume")
    for at in _candidates(state):
        if is_cut_off(state.facts, at):
            yield _restart(state, at, ", which does not trust the certificates in use")
        elif at not in state.healthy and _can_restart_unhealthy(state, at):
            yield _restart(state, at, ", which was not serving")
    yield from _restart_unhealthy_on_request(state)


def _restart_unhealthy_on_request(state: ClusterState) -> Iterator[Step]:
    """Only while a quorum serves without the member, and each that was restarted before it is back."""
    due, pods = requested.pods_to_restart(state), state.facts.pods
    if not due or state.leader is None or len(state.voters & state.healthy) < state.quorum:
        return
    unhealthy = state.voters - state.healthy
    if not unhealthy.issubset(due) or any(pod.is_going_away for pod in pods.values()):
        return
    for at in _candidates(state, due):
        # A ready pod that the driver cannot reach may still serve, so it waits for all the others.
        if at in unhealthy and (len(unhealthy) == 1 or not pods[at].is_ready):
            yield _restart(state, at, ", which was not serving")


def _replace(state: ClusterState, ordinal: int, why: str) -> Step:
    message = f"replaced {pod_name(state.resource, ordinal)}, {why}"
    return ReplacePod(reason="PodReplaced", message=message, ordinal=ordinal, pod=state.facts.pods[ordinal])


def _can_restart_unhealthy(state: ClusterState, ordinal: int) -> bool:
    pods = state.facts.pods
    if any(pod.is_being_deleted for pod in pods.values()):
        return False
    updated = [at for at in state.voters if at not in pods or not pods[at].is_outdated]
    if state.leader is not None:
        # A ready pod that the driver cannot reach may still serve, so it waits for the updated members.
        is_halted = pods[ordinal].is_ready and not state.healthy.issuperset(updated)
        return state.healthy_votes({ordinal}) >= state.quorum and not is_halted
    # The cluster is down. The new template may fix that, unless the updated pods fail with it.
    is_idle = not pods[ordinal].is_ready and not (
        ordinal in state.answers and state.answers[ordinal].leader_id
    )
    others_run = all(_is_seen_running(state, at) and not pods[at].has_failed for at in updated)
    return is_idle and others_run and not is_quorum_lost(state)


def _is_seen_running(state: ClusterState, ordinal: int) -> bool:
    """A pod's status still says that etcd runs for a while after it has died, so only a reply counts.

    A member that started without quorum answers no request, but does serve its metrics.
    """
    if ordinal in state.answers:
        return True
    metrics, record = state.facts.metrics.get(ordinal), state.records.get(ordinal)
    # A pod's address can pass to another cluster's pod.
    return metrics is not None and (record is None or record.member_id in (None, metrics.member_id))


def restart_healthy(state: ClusterState) -> Step | None:
    """Restarts one member. A cluster of one or two loses quorum meanwhile, which its size makes certain."""
    candidates = _candidates(state, requested.pods_to_restart(state))
    if not (candidates and is_complete_and_healthy(state)):
        return None
    ordinal = min(candidates, key=lambda at: at == state.leader)
    return move_leader_from(state, ordinal) or _restart(state, ordinal, "")


def _restart(state: ClusterState, ordinal: int, why: str) -> Step:
    pods = state.facts.pods
    return ReplacePod(
        reason="MemberRestarted",
        message=f"restarted {pod_name(state.resource, ordinal)}{why}",
        preview=f"restart {pod_name(state.resource, ordinal)}{why}",
        ordinal=ordinal,
        pod=pods[ordinal],
        pods_relied_on=tuple(pods[at] for at in sorted(state.healthy - {ordinal})),
        stops_a_healthy_member=ordinal in state.healthy,
    )
