"""Removes members, and only then deletes their volumes."""

from collections.abc import Iterator

from reconciler.etcd.actions.claims import discard_volume
from reconciler.etcd.actions.commands import RemoveMember
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.names import pod_name
from reconciler.etcd.state import requested
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.data_loss import lost_volumes
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps.joining import is_complete_and_healthy
from reconciler.etcd.steps.leadership import leader_endpoint, move_leader_from
from reconciler.etcd.values import replicas


def discard_volumes(state: ClusterState) -> Iterator[Step]:
    for at, volume in state.facts.volumes.items():
        is_unused = at not in state.listed or not state.listed[at].has_started
        is_spare = volume.stage is Stage.RESERVED and at >= state.size and at not in state.listed
        if not (state.has_left(at) or is_spare or (volume.is_being_deleted and is_unused)):
            continue
        is_in_the_set = at < replicas(state)
        # The StatefulSet would recreate this claim, so it waits until the higher ordinals are gone.
        if is_in_the_set and at >= state.size and at not in state.listed:
            continue
        pod = state.facts.pods.get(at) if is_in_the_set or volume.storage.is_ephemeral else None
        pod = None if pod and pod.is_being_deleted else pod
        if pod or not volume.is_being_deleted:
            yield discard_volume(state, at, "which no member uses", pod)


def remove_lost(state: ClusterState) -> Iterator[Step | None]:
    lost = lost_volumes(state)
    if state.healthy_votes(lost) >= state.quorum:
        yield from (remove(state, at, f", whose volume {loss}") for at, loss in lost.items())


def remove_unwanted(state: ClusterState) -> Iterator[Step | None]:
    """Removes unhealthy members and learners first, and then from the highest ordinal down."""
    unwanted = {at: why for at in state.listed if (why := why_unwanted(state, at)) is not None}
    for at in sorted(
        unwanted, key=lambda at: (at in state.healthy and at in state.voters, at < state.size, -at)
    ):
        if _can_spare(state, at):
            yield remove(state, at, unwanted[at])


def why_unwanted(state: ClusterState, ordinal: int) -> str | None:
    volume, pod = state.facts.volumes.get(ordinal), state.facts.pods.get(ordinal)
    if ordinal >= state.size:
        return ""
    if volume and volume.is_being_deleted and volume.stage is Stage.STARTED:
        return ", whose claim was deleted"
    if volume and volume.storage.is_ephemeral and volume.stage is Stage.STARTED and pod and pod.is_outdated:
        return ", whose data would not survive the restart that it needs"
    # With another member unhealthy or missing, no learner could take its place.
    if ordinal == requested.member_to_replace(state) and _are_others_healthy(state, ordinal):
        return ", to replace it as requested"
    return None


def _are_others_healthy(state: ClusterState, ordinal: int) -> bool:
    return set(range(state.size)) - {ordinal} <= state.voters & state.healthy


def _can_spare(state: ClusterState, ordinal: int) -> bool:
    if ordinal not in state.voters:
        return True
    if ordinal not in state.healthy:
        return state.healthy_votes() >= state.quorum
    # While the members' keys differ, a smaller size must not be what chooses whose data stays.
    if state.behind and ordinal >= state.size:
        return False
    return is_complete_and_healthy(state) and len(state.voters) > 1


def remove(state: ClusterState, ordinal: int, why: str) -> Step | None:
    pods = state.facts.pods
    step = RemoveMember(
        reason="MemberRemoved",
        message=f"removed {pod_name(state.resource, ordinal)}{why}",
        preview=f"remove {pod_name(state.resource, ordinal)}{why}",
        endpoint=leader_endpoint(state),
        ordinal=ordinal,
        member_id=state.listed[ordinal].id,
        pods_relied_on=tuple(pods[at] for at in sorted(state.healthy | {ordinal}) if at in pods),
        stops_a_healthy_member=ordinal in state.healthy,
    )
    leader = state.leader
    # A leader that lacks writes could pass that on to the member that takes this one's place.
    if leader is not None and (leader == ordinal or {leader, ordinal} <= state.behind.keys()):
        return move_leader_from(state, leader, step)
    return step
