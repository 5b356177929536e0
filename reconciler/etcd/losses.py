"""Whose data is certainly lost. Being slow, down or unreachable is never proof."""

from collections import Counter

from reconciler.etcd.records import Stage
from reconciler.etcd.survey import Survey


def losses(found: Survey) -> dict[int, str]:
    """What has happened to each such member's volume."""
    deviant = deviants(found)
    return {
        at: loss for at in found.ordinals if (loss := "is corrupt" if at in deviant else _loss(found, at))
    }


def _loss(found: Survey, ordinal: int) -> str | None:
    volume, pod = found.facts.volumes.get(ordinal), found.facts.pods.get(ordinal)
    if ordinal in found.answers:
        return None
    if volume and volume.is_gone:
        return "is gone"
    if pod and pod.found_damage:
        return "is corrupt"
    member = found.listed.get(ordinal)
    is_unused = found.stage(ordinal) is Stage.RESERVED or (member and member.is_learner)
    is_new = is_unused and not (member and member.has_started)
    return "is empty" if pod and pod.found_no_data and not (is_new or ordinal in found.permits) else None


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
    return found.leader is None and len(found.voters - losses(found).keys()) < found.quorum
