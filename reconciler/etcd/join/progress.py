"""How far a join has come, for status and for the templates."""

from reconciler.etcd.names import pod_at
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.join_record import JoinPhase
from reconciler.manifests.objects import Json, Manifest


def have_all_joined(state: ClusterState) -> bool:
    """Our members are those that the spec asks for, and each is a healthy voter."""
    wanted = set(range(state.size))
    return bool(wanted) and state.listed.keys() == wanted == state.voters & state.healthy


def is_led_by_ours(state: ClusterState) -> bool:
    return state.leader in state.listed


def phase(state: ClusterState) -> JoinPhase | None:
    if state.phase is ClusterPhase.CHECKING_JOIN:
        return JoinPhase.CHECKING
    if state.join is None:
        return None
    if state.join.course is JoinPhase.JOINING and have_all_joined(state) and is_led_by_ours(state):
        return JoinPhase.JOINED
    return state.join.course


def for_templates(state: ClusterState) -> Manifest | None:
    """Set for as long as old members and ours may depend on each other."""
    if state.join is None or state.join.course is JoinPhase.UNDONE:
        return None
    return {"pods": sorted(filter(None, {pod_at(state.resource, url) for url in state.old_urls}))}


def in_status(state: ClusterState) -> Json:
    last = state.status.get("join", {})
    if (now := phase(state)) is None:
        # A resource whose spec.join was removed during the checks has made a cluster of its own.
        is_done = last.get("phase") == JoinPhase.DONE or (
            state.cluster_id and last.get("clusterID") == state.cluster_id
        )
        kept = {key: last.get(key) for key in ("clusterID", "snapshot")}
        return {"phase": JoinPhase.DONE.value, **kept} if is_done else None
    old = state.old
    members = [
        {"id": member.id, "name": old.name_of(at), "isHealthy": at in old.healthy}
        for at, member in old.listed.items()
    ]
    if state.members is None:
        members = [member | {"isHealthy": False} for member in last.get("oldMembers", ())]
    return {
        "phase": now.value,
        "clusterID": state.old_cluster_id,
        "endpoints": list(state.old_urls),
        "snapshot": (state.join and state.join.snapshot) or None,
        "oldMembers": members or None,
    }
