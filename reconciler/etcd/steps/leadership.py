"""Moves leadership off a member that is about to stop, which spares the clients an election."""

from reconciler.etcd.actions.commands import MoveLeader
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.client.endpoint import Door, door_to
from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.data_loss import losses


def leaders_door(found: Survey) -> Door:
    assert found.leader is not None
    return door_to(found.resource, found.facts, found.leader)


def move_leader_from(found: Survey, ordinal: int, prepares: Step | None = None) -> MoveLeader | None:
    """None if it does not lead, or nobody could take over."""
    if ordinal != found.leader:
        return None
    candidates = (found.voters & found.healthy) - {ordinal} - losses(found).keys()
    if not candidates:
        return None
    heir = min(candidates, key=lambda at: (at >= found.size, found.facts.pods[at].is_outdated, at))
    old, new = pod_name(found.resource, ordinal), pod_name(found.resource, heir)
    return MoveLeader(
        reason="LeadershipMoved",
        message=f"moved leadership from {old} to {new}",
        door=leaders_door(found),
        member_id=found.listed[heir].id,
        prepares=prepares,
    )
