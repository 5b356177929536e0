"""What each member's volume is known to hold. Being slow, down or unreachable is never proof of a loss."""

from collections import Counter

from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.evidence import DAMAGED, NOT_EXAMINED, Empty, Evidence, HasData
from reconciler.etcd.state.records import Stage


def evidence(found: Survey, ordinal: int) -> Evidence:
    facts = found.facts
    volume, pod = facts.volumes.get(ordinal), facts.pods.get(ordinal)
    if answer := facts.answers.get(ordinal):
        is_deviant = ordinal in deviants(found)
        return DAMAGED if is_deviant else HasData(cluster_id=answer.cluster_id, revision=answer.revision)
    if volume and volume.is_gone:
        return Empty(is_gone=True)
    if pod is None:
        return NOT_EXAMINED
    if pod.released_gate_refuses:
        # That proves nothing, but here no member has ever run on the volume.
        is_unused = volume and volume.began_empty and volume.stage in (None, Stage.RESERVED)
        if is_unused or (facts.workload and facts.workload.storage.is_ephemeral):
            return Empty()
    return pod.volume


def losses(found: Survey) -> dict[int, str]:
    """The members whose data is certainly lost, with what has happened to each one's volume."""
    return {at: loss for at in found.ordinals if (loss := _loss(found, at))}


def _loss(found: Survey, ordinal: int) -> str | None:
    holds = evidence(found, ordinal)
    if holds == DAMAGED:
        return "is corrupt"
    if not isinstance(holds, Empty):
        return None
    if holds.is_gone:
        return "is gone"
    member = found.listed.get(ordinal)
    is_unused = found.stage(ordinal) is Stage.RESERVED or (member and member.is_learner)
    is_new = is_unused and not (member and member.has_started)
    # Without a leader nobody can let a new voter in, so it is as good as lost.
    can_join = is_new and (found.leader is not None or ordinal not in found.voters)
    return None if can_join or ordinal in found.permits else "is empty"


def stranded(found: Survey) -> dict[int, HasData]:
    """The voters that have whole data, but none that they can serve this cluster with."""
    held = ((at, evidence(found, at)) for at in sorted(found.voters))
    return {
        at: data
        for at, data in held
        if isinstance(data, HasData)
        and (data.owner or data.is_set_aside or data.cluster_id not in (None, found.cluster_id))
    }


def deviants(found: Survey) -> set[int]:
    """Those whose keys differ from a quorum's. The alarm itself may blame the wrong member."""
    if "CORRUPT" not in found.alarms:
        return set()
    states = {
        at: (answer.applied_index, answer.checksum)
        for at, answer in found.answers.items()
        if at in found.voters and answer.checksum
    }
    return {
        at
        for (index, checksum), count in Counter(states.values()).items()
        if count >= found.quorum
        for at, state in states.items()
        if state[0] == index and state[1] != checksum
    }


def is_quorum_lost(found: Survey) -> bool:
    if found.leader is not None:
        return False
    return len(found.voters - losses(found).keys() - stranded(found).keys()) < found.quorum
