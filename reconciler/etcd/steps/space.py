"""Gives free space back to the disk, and clears the alarms whose cause is gone."""

from dataclasses import replace

from reconciler.etcd.actions.commands import Defragment, Disarm
from reconciler.etcd.actions.objects import Annotate, Step
from reconciler.etcd.client.endpoint import member_endpoint
from reconciler.etcd.names import pod_name
from reconciler.etcd.quota import FULL, quota
from reconciler.etcd.state import requested
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.records import DefragAttempt
from reconciler.etcd.steps.leadership import leader_endpoint, move_leader_from
from reconciler.etcd.values import options

# Defragmenting blocks a member, so it must free half its file, and this share of the quota.
_WORTH_FREEING = 0.05
_SECONDS_BETWEEN_RUNS = 600
_SECONDS_BETWEEN_RUNS_WHEN_FULL = 30
# After this long, the kubelet would have reported a crash that a defragmentation caused.
_SECONDS_TO_SEE_A_FAILURE = 30


def _quota(state: ClusterState) -> int:
    return quota(options(state))


def largest_file(state: ClusterState) -> int:
    return max((answer.bytes_on_disk for answer in state.answers.values()), default=0)


def disarm(state: ClusterState) -> Step | None:
    # A quota that was raised counts only once every member has it.
    is_rolling = state.has_outdated_pods and "CORRUPT" not in state.alarms
    if is_rolling or not (state.alarms and state.are_voters_healthy):
        return None
    checksums = {state.answers[at].checksum for at in state.voters}
    if "CORRUPT" in state.alarms and len(state.voters) > 1 and len(checksums) == 1 and None not in checksums:
        alarm, why = "CORRUPT", "the members' keys agree"
    elif "NOSPACE" in state.alarms and largest_file(state) < FULL * _quota(state) and not _may_shrink(state):
        alarm, why = "NOSPACE", "every member has room"
    else:
        return None
    message = f"cleared the alarm {alarm}, as {why}"
    return Disarm(reason="AlarmCleared", message=message, endpoint=leader_endpoint(state), alarm=alarm)


def _may_shrink(state: ClusterState) -> list[int]:
    """Under NOSPACE, the members whose files may shrink. etcd's own figure lags while nothing is written."""
    if "NOSPACE" not in state.alarms or failed_member(state) is not None:
        return []
    return [
        at
        for at in state.voters & state.records.keys()
        if state.answers[at].bytes_on_disk >= FULL * _quota(state) / 2
        and state.facts.volumes[at].defragmentation.revision != state.answers[at].revision
        and state.facts.now - state.facts.volumes[at].defragmentation.time > _SECONDS_BETWEEN_RUNS_WHEN_FULL
    ]


def _is_worth_it(state: ClusterState, ordinal: int) -> bool:
    answer = state.answers[ordinal]
    free = answer.bytes_on_disk - answer.bytes_in_use
    rest = _SECONDS_BETWEEN_RUNS_WHEN_FULL if state.alarms else _SECONDS_BETWEEN_RUNS
    has_rested = state.facts.now - state.facts.volumes[ordinal].defragmentation.time > rest
    would_fit = answer.bytes_in_use < FULL * _quota(state) <= answer.bytes_on_disk
    if has_rested and would_fit and state.alarms:
        return True
    return has_rested and free >= max(answer.bytes_on_disk / 2, _WORTH_FREEING * _quota(state))


def failed_member(state: ClusterState) -> int | None:
    """A member whose defragmentation failed, unless every volume has grown since."""
    volumes = {at: volume for at, volume in state.facts.volumes.items() if at in state.voters}
    for at, volume in volumes.items():
        defrag = volume.defragmentation
        if defrag.failure and any(other.capacity <= defrag.failed_at_capacity for other in volumes.values()):
            return at
    return None


def record_outcome(state: ClusterState) -> Step | None:
    """Records the outcome of a defragmentation that outlasted its request."""
    for at, volume in state.facts.volumes.items():
        defrag = volume.defragmentation
        if defrag.attempt and (failure := _outcome(state, at, defrag.attempt)) is not None:
            how = f"failed: {failure}" if failure else "ended"
            ended = replace(defrag, attempt=None, failure=failure, failed_at_capacity=volume.capacity)
            return Annotate(
                reason="DefragmentationEnded",
                message=f"defragmenting {pod_name(state.resource, at)} {how}",
                ordinal=at,
                volume=volume,
                annotations=ended.annotations(),
                needs_objects_applied=False,
                is_announced=bool(failure),
            )
    return None


def _outcome(state: ClusterState, ordinal: int, attempt: DefragAttempt) -> str | None:
    """Why the defragmentation failed: "" if it did not, and None while that is not known."""
    pod, answer = state.facts.pods.get(ordinal), state.answers.get(ordinal)
    is_same_pod = pod is not None and pod.uid == attempt.pod_uid
    if pod and is_same_pod and pod.restarts > attempt.restarts:
        return "the member crashed"
    if answer is None:
        return None
    if answer.bytes_on_disk < attempt.bytes_on_disk:
        return ""
    if state.facts.now - attempt.time < _SECONDS_TO_SEE_A_FAILURE:
        return None
    was_sent = is_same_pod and state.facts.volumes[ordinal].defragmentation.time == attempt.time
    return "its file did not shrink" if was_sent and answer.bytes_in_use < answer.bytes_on_disk / 2 else ""


def defragment(state: ClusterState) -> Step | None:
    """Defragments one member at a time. Stops after a failure, as the other volumes are no larger."""
    is_under_way = any(volume.defragmentation.attempt for volume in state.facts.volumes.values())
    if is_under_way or failed_member(state) is not None:
        return None
    if not state.are_voters_healthy or state.listed.keys() != state.voters or "CORRUPT" in state.alarms:
        return None
    due = _may_shrink(state) or requested.members_to_defragment(state)
    due = due or [at for at in state.voters & state.records.keys() if _is_worth_it(state, at)]
    if not due:
        return None
    ordinal = min(due, key=lambda at: (at == state.leader, at))
    pod, answer = state.facts.pods[ordinal], state.answers[ordinal]
    is_full, name = "NOSPACE" in state.alarms, pod_name(state.resource, ordinal)
    return move_leader_from(state, ordinal) or Defragment(
        reason="Defragmented",
        message=f"{'compacted the history and ' * is_full}defragmented {name}",
        preview=f"defragment {name}",
        endpoint=member_endpoint(state.resource, state.facts, ordinal),
        volume=state.facts.volumes[ordinal],
        attempt=DefragAttempt(int(state.facts.now), answer.bytes_on_disk, pod.restarts, pod.uid),
        revision=answer.revision,
        drops_history=is_full,
        pods_relied_on=tuple(state.facts.pods[at] for at in sorted(state.voters)),
    )
