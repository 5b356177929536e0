"""What the running request still asks of the cluster.

A request first notes what it will work on, such as a pod's UID or a member's ID. Steps follow only from notes
that are in status, and name nothing but those, so neither a crash nor a lost status repeats one.
"""

from enum import StrEnum

from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.manifests.objects import Manifest

# How often a defragmentation may be sent to a member whose metrics show that none has taken place.
MAX_DEFRAGMENT_TRIES = 3


class RequestName(StrEnum):
    BACKUP = "backup"
    RESTART = "restart"
    DEFRAGMENT = "defragment"
    REPLACE_MEMBER = "replace-member"
    RECOVER = "recover"
    RETIRE_OLD_MEMBERS = "retire-old-members"
    UNDO_JOIN = "undo-join"


def plan_of(state: ClusterState, name: RequestName) -> Manifest:
    """What the request has noted to work on. Empty unless one of this name has begun."""
    request = state.resource.request
    plan = request.notes.get("plan") if request and request.name == name else None
    return plan if isinstance(plan, dict) else {}


def noted_members(state: ClusterState, name: RequestName) -> dict[int, Manifest]:
    """The plan's entry for each member, but for those that a smaller `size` has dropped since."""
    plan = plan_of(state, name)
    names = {at: pod_name(state.resource, at) for at in range(state.size if plan else 0)}
    return {at: plan[member] for at, member in names.items() if isinstance(plan.get(member), dict)}


def pods_to_restart(state: ClusterState) -> list[int]:
    pods = state.facts.pods
    return [
        at
        for at, noted in noted_members(state, RequestName.RESTART).items()
        if at in pods and pods[at].uid == noted.get("uid")
    ]


def member_to_replace(state: ClusterState) -> int | None:
    """None once the member has been removed, as its successor has another ID."""
    noted = noted_members(state, RequestName.REPLACE_MEMBER)
    return next(
        (at for at in noted if at in state.listed and state.listed[at].id == noted[at].get("id")), None
    )


def was_defragmented(state: ClusterState, ordinal: int, noted: Manifest) -> bool | None:
    """Whether etcd has finished a defragmentation since the request began. None if that is not known.

    Its total time for them grows with each that succeeds, and is zero in a new process.
    """
    if noted.get("done"):
        return True
    answer, before = state.answers.get(ordinal), noted.get("seconds")
    if answer is None or answer.defragment_seconds is None or before is None:
        return None
    return answer.defragment_seconds > 0 and str(answer.defragment_seconds) != before


def members_to_defragment(state: ClusterState) -> list[int]:
    """Empty while any member's state is unknown, or the leader might not be the last."""
    noted, volumes = noted_members(state, RequestName.DEFRAGMENT), state.facts.volumes
    left = [at for at in noted if not was_defragmented(state, at, noted[at])]
    for at in left:
        # The times that the claim has shown: one from before the request, and one for each try.
        times = noted[at].get("times", [])
        is_counted = at in state.records and volumes[at].defragmentation.time in times
        is_known = at in state.voters and was_defragmented(state, at, noted[at]) is False
        if not (is_known and is_counted and len(times) <= MAX_DEFRAGMENT_TRIES):
            return []
    return left
