"""Brings a changed pod template to the members: the sick first, the leader last, one at a time."""

from collections.abc import Iterator

from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.data_loss import is_quorum_lost
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps.joining import is_whole_and_healthy
from reconciler.etcd.steps.leadership import move_leader_from
from reconciler.etcd.tls.trust import is_cut_off


def _candidates(found: Survey) -> list[int]:
    volumes = found.facts.volumes
    return [
        at
        for at, pod in sorted(found.facts.pods.items(), reverse=True)
        if pod.is_outdated
        and not pod.is_going
        and not (found.stage(at) is Stage.STARTED and volumes[at].dies_with_its_pod)
    ]


def restart_sick(found: Survey) -> Iterator[Step]:
    pods, workload = found.facts.pods, found.facts.workload
    for at in _candidates(found):
        if not (pods[at].runs_etcd or pods[at].is_ready):
            yield _replace(found, at, "which did not run and had an older pod template")
    has_better_gate = bool(workload and workload.has_reporting_gate and workload.is_observed)
    for at, pod in pods.items():
        is_unexplained = pod.has_lost_its_log or (pod.released_gate_refuses and has_better_gate)
        if is_unexplained and not (pod.is_going or pod.is_ready or at in found.facts.answers):
            yield _replace(found, at, "which found no log, so that a new pod examines its volume")
    for at in _candidates(found):
        if is_cut_off(found.facts, at):
            yield _restart(found, at, ", which does not trust the certificates in use")
        elif at not in found.healthy and _is_no_loss(found, at):
            yield _restart(found, at, ", which was not serving")


def _replace(found: Survey, ordinal: int, why: str) -> Step:
    message = f"replaced {pod_name(found.resource, ordinal)}, {why}"
    return ReplacePod(reason="PodReplaced", message=message, ordinal=ordinal, pod=found.facts.pods[ordinal])


def _is_no_loss(found: Survey, ordinal: int) -> bool:
    pods = found.facts.pods
    if any(pod.is_being_deleted for pod in pods.values()):
        return False
    updated = [at for at in found.voters if at not in pods or not pods[at].is_outdated]
    if found.leader is not None:
        # Out of our reach, it may still serve, so it must not follow a member that has not come back.
        is_halted = pods[ordinal].is_ready and not found.healthy.issuperset(updated)
        return len((found.voters & found.healthy) - {ordinal}) >= found.quorum and not is_halted
    # The cluster is down, and this change may be the cure, unless it is what stops the others.
    is_idle = not pods[ordinal].is_ready and not (
        ordinal in found.answers and found.answers[ordinal].leader_id
    )
    others_run = all(at in pods and pods[at].runs_etcd and not pods[at].has_failed for at in updated)
    return is_idle and others_run and not is_quorum_lost(found)


def restart_healthy(found: Survey) -> Step | None:
    """One or two members cannot spare any, and are restarted all the same: that is what their size means."""
    if not (is_whole_and_healthy(found) and (candidates := _candidates(found))):
        return None
    ordinal = min(candidates, key=lambda at: at == found.leader)
    return move_leader_from(found, ordinal) or _restart(found, ordinal, "")


def _restart(found: Survey, ordinal: int, why: str) -> Step:
    pods = found.facts.pods
    return ReplacePod(
        reason="MemberRestarted",
        message=f"restarted {pod_name(found.resource, ordinal)}{why}",
        ordinal=ordinal,
        pod=pods[ordinal],
        witnesses=tuple(pods[at] for at in sorted(found.healthy - {ordinal})),
        stops_a_healthy_member=ordinal in found.healthy,
    )
