"""Moves leadership off a member that is about to stop, which spares the clients an election."""

from reconciler.etcd.actions.commands import MoveLeader
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.client.endpoint import MemberEndpoint, member_endpoint, old_endpoint
from reconciler.etcd.names import pod_name
from reconciler.etcd.state import requested
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.data_loss import lost_volumes


def leader_endpoint(state: ClusterState) -> MemberEndpoint:
    assert state.leader is not None
    if state.leader in state.old.endpoints:
        return old_endpoint(state.facts, state.old.endpoints[state.leader])
    return member_endpoint(state.resource, state.facts, state.leader)


def move_leader_from(state: ClusterState, ordinal: int, prepares: Step | None = None) -> MoveLeader | None:
    """None if this member is not the leader, or if no other could take over."""
    if ordinal != state.leader:
        return None
    candidates = (state.voters & state.healthy) - {ordinal} - lost_volumes(state).keys()
    # One that lacks writes takes over only from a leader whose data has been given up.
    is_given_up = ordinal in state.facts.volumes and state.facts.volumes[ordinal].is_being_deleted
    candidates = candidates.difference(state.behind) or (candidates if is_given_up else frozenset())
    if not candidates:
        return None
    pods, due = state.facts.pods, requested.pods_to_restart(state)
    transferee = min(candidates, key=lambda at: (at >= state.size, pods[at].is_outdated or at in due, at))
    old, new = pod_name(state.resource, ordinal), pod_name(state.resource, transferee)
    return MoveLeader(
        reason="LeadershipMoved",
        message=f"moved leadership from {old} to {new}",
        preview=f"move leadership from {old} to {new}",
        endpoint=leader_endpoint(state),
        member_id=state.listed[transferee].id,
        prepares=prepares,
    )
