"""What each member's volume is known to hold. Being slow, down or unreachable is never proof of a loss."""

from collections import Counter

from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.evidence import DAMAGED, NOT_EXAMINED, Empty, Evidence, HasData
from reconciler.etcd.state.records import Stage


def evidence(state: ClusterState, ordinal: int) -> Evidence:
    facts = state.facts
    volume, pod = facts.volumes.get(ordinal), facts.pods.get(ordinal)
    if answer := facts.answers.get(ordinal):
        is_inconsistent = ordinal in inconsistent_members(state) or _has_missed_writes(state, ordinal)
        return DAMAGED if is_inconsistent else HasData(cluster_id=answer.cluster_id, revision=answer.revision)
    if volume and volume.is_gone:
        return Empty(is_gone=True)
    if pod is None:
        return NOT_EXAMINED
    if pod.legacy_gate_refuses:
        # The legacy gate also refuses an unreadable volume, so trust it only where no data can have lasted.
        is_unused = volume and volume.began_empty and volume.stage in (None, Stage.RESERVED)
        if is_unused or (facts.workload and facts.workload.storage.is_ephemeral):
            return Empty()
    return pod.volume


def lost_volumes(state: ClusterState) -> dict[int, str]:
    """The members whose data is certainly lost, with what has happened to each one's volume."""
    return {at: loss for at in state.ordinals if (loss := _loss(state, at))}


def _loss(state: ClusterState, ordinal: int) -> str | None:
    holds = evidence(state, ordinal)
    if holds == DAMAGED:
        return "lacks writes" if ordinal in state.behind else "is corrupt"
    if not isinstance(holds, Empty):
        return None
    if holds.is_gone:
        return "is gone"
    member = state.listed.get(ordinal)
    is_unused = state.stage(ordinal) is Stage.RESERVED or (member and member.is_learner)
    is_new = is_unused and not (member and member.has_started)
    # Without a leader nobody can let a new voter in, so it is as good as lost.
    can_join = is_new and (state.leader is not None or ordinal not in state.voters)
    return None if can_join or ordinal in state.permits else "is empty"


def unusable_data(state: ClusterState) -> dict[int, HasData]:
    """The voters whose data is intact but unusable: another cluster's, or set aside by a recovery."""
    held = ((at, evidence(state, at)) for at in sorted(state.voters))
    return {
        at: data
        for at, data in held
        if isinstance(data, HasData)
        and (data.owner or data.is_set_aside or data.cluster_id not in (None, state.cluster_id))
    }


def inconsistent_members(state: ClusterState) -> set[int]:
    """The members whose checksum differs from a quorum's. The CORRUPT alarm may blame the wrong one."""
    if "CORRUPT" not in state.alarms:
        return set()
    reports = {
        at: (answer.applied_index, answer.checksum)
        for at, answer in state.answers.items()
        if at in state.voters and answer.checksum
    }
    return {
        at
        for (index, checksum), count in Counter(reports.values()).items()
        if count >= state.quorum
        for at, report in reports.items()
        if report[0] == index and report[1] != checksum
    }


def _has_missed_writes(state: ClusterState, ordinal: int) -> bool:
    """With fewer than a quorum ahead, the fault may be theirs. But a learner only copies the leader."""
    ahead = state.behind.get(ordinal, frozenset()).difference(state.behind)
    return len(ahead) >= state.quorum or (ordinal not in state.voters and state.leader in ahead)


def is_quorum_lost(state: ClusterState) -> bool:
    if state.leader is not None:
        return False
    gone = state.voters & (lost_volumes(state).keys() | unusable_data(state).keys())
    return state.votes - len(gone) < state.quorum
