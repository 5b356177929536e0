"""Gives free space back to the disk, and clears the alarms whose cause is gone."""

from dataclasses import replace

from reconciler.etcd.actions.commands import Defragment, Disarm
from reconciler.etcd.actions.objects import Annotate, Step
from reconciler.etcd.client.endpoint import door_to
from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.records import Attempt
from reconciler.etcd.steps.leadership import leaders_door, move_leader_from
from reconciler.etcd.values import options, quota
from reconciler.manifests.objects import dig

# An alarm that is cleared with less room than this would soon be back.
_FULL = 0.9
# Defragmenting blocks a member, so it must free half its file, and this share of the quota.
_WORTH_FREEING = 0.05
_SECONDS_BETWEEN_RUNS = 600
_SECONDS_BETWEEN_RUNS_WHEN_FULL = 30
# By then the kubelet would have reported a crash.
_SECONDS_TO_SEE_A_FAILURE = 30


def _quota(found: Survey) -> int:
    return quota(options(found))


def largest_file(found: Survey) -> int:
    return max((answer.bytes_on_disk for answer in found.answers.values()), default=0)


def disarm(found: Survey) -> Step | None:
    # A quota that was raised counts only once every member has it.
    is_rolling = found.has_outdated_pods and "CORRUPT" not in found.alarms
    if is_rolling or not (found.alarms and found.are_voters_healthy):
        return None
    checksums = {found.answers[at].checksum for at in found.voters}
    if "CORRUPT" in found.alarms and len(found.voters) > 1 and len(checksums) == 1 and None not in checksums:
        alarm, why = "CORRUPT", "the members' keys agree"
    elif "NOSPACE" in found.alarms and largest_file(found) < _FULL * _quota(found) and not _uncleaned(found):
        alarm, why = "NOSPACE", "every member has room"
    else:
        return None
    message = f"cleared the alarm {alarm}, as {why}"
    return Disarm(reason="AlarmCleared", message=message, door=leaders_door(found), alarm=alarm)


def _uncleaned(found: Survey) -> list[int]:
    """Under NOSPACE, the members whose files may shrink. etcd's own figure lags while nothing is written."""
    if "NOSPACE" not in found.alarms or failed_member(found) is not None:
        return []
    return [
        at
        for at in found.voters & found.records.keys()
        if found.answers[at].bytes_on_disk >= _FULL * _quota(found) / 2
        and found.facts.volumes[at].defragmentation.revision != found.answers[at].revision
        and found.facts.now - found.facts.volumes[at].defragmentation.time > _SECONDS_BETWEEN_RUNS_WHEN_FULL
    ]


def _is_worth_it(found: Survey, ordinal: int) -> bool:
    answer = found.answers[ordinal]
    free = answer.bytes_on_disk - answer.bytes_in_use
    rest = _SECONDS_BETWEEN_RUNS_WHEN_FULL if found.alarms else _SECONDS_BETWEEN_RUNS
    has_rested = found.facts.now - found.facts.volumes[ordinal].defragmentation.time > rest
    would_fit = answer.bytes_in_use < _FULL * _quota(found) <= answer.bytes_on_disk
    if has_rested and would_fit and found.alarms:
        return True
    return has_rested and free >= max(answer.bytes_on_disk / 2, _WORTH_FREEING * _quota(found))


def failed_member(found: Survey) -> int | None:
    """One whose defragmentation failed, unless every volume has grown since."""
    volumes = {at: volume for at, volume in found.facts.volumes.items() if at in found.voters}
    for at, volume in volumes.items():
        state = volume.defragmentation
        if state.failure and any(other.capacity <= state.failed_at_capacity for other in volumes.values()):
            return at
    return None


def conclude(found: Survey) -> Step | None:
    """Notes how a defragmentation ended whose reply did not come."""
    for at, volume in found.facts.volumes.items():
        state = volume.defragmentation
        if state.attempt and (failure := _outcome(found, at, state.attempt)) is not None:
            how = f"failed: {failure}" if failure else "ended"
            ended = replace(state, attempt=None, failure=failure, failed_at_capacity=volume.capacity)
            return Annotate(
                reason="DefragmentationEnded",
                message=f"defragmenting {pod_name(found.resource, at)} {how}",
                ordinal=at,
                volume=volume,
                annotations=ended.annotations(),
                needs_objects_applied=False,
                is_announced=bool(failure),
            )
    return None


def _outcome(found: Survey, ordinal: int, attempt: Attempt) -> str | None:
    """Why it failed. Empty if it did not, and None while that is not known."""
    pod, answer = found.facts.pods.get(ordinal), found.answers.get(ordinal)
    is_same_pod = pod is not None and dig(pod.manifest, "metadata", "uid") == attempt.pod_uid
    if pod and is_same_pod and pod.restarts > attempt.restarts:
        return "the member crashed"
    if answer is None:
        return None
    if answer.bytes_on_disk < attempt.bytes_on_disk:
        return ""
    if found.facts.now - attempt.time < _SECONDS_TO_SEE_A_FAILURE:
        return None
    was_sent = is_same_pod and found.facts.volumes[ordinal].defragmentation.time == attempt.time
    return "its file did not shrink" if was_sent and answer.bytes_in_use < answer.bytes_on_disk / 2 else ""


def defragment(found: Survey) -> Step | None:
    """One at a time, and none after a failure: the others' volumes are as small."""
    is_under_way = any(volume.defragmentation.attempt for volume in found.facts.volumes.values())
    if is_under_way or failed_member(found) is not None:
        return None
    if not found.are_voters_healthy or found.listed.keys() != found.voters or "CORRUPT" in found.alarms:
        return None
    due = _uncleaned(found) or [at for at in found.voters & found.records.keys() if _is_worth_it(found, at)]
    if not due:
        return None
    ordinal = min(due, key=lambda at: (at == found.leader, at))
    pod, answer = found.facts.pods[ordinal], found.answers[ordinal]
    is_full, name = "NOSPACE" in found.alarms, pod_name(found.resource, ordinal)
    return move_leader_from(found, ordinal) or Defragment(
        reason="Defragmented",
        message=f"{'compacted the history and ' * is_full}defragmented {name}",
        door=door_to(found.resource, found.facts, ordinal),
        volume=found.facts.volumes[ordinal],
        attempt=Attempt(
            int(found.facts.now), answer.bytes_on_disk, pod.restarts, dig(pod.manifest, "metadata", "uid")
        ),
        revision=answer.revision,
        drops_history=is_full,
        witnesses=tuple(found.facts.pods[at] for at in sorted(found.voters)),
    )
