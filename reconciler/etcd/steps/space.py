"""Gives free space back to the disk, and clears the alarms whose cause is gone."""

import re

from reconciler.etcd.actions import Step
from reconciler.etcd.commands import Defragment, Disarm
from reconciler.etcd.doors import door_to
from reconciler.etcd.names import pod_name
from reconciler.etcd.steps.leadership import leaders_door, move_leader_from
from reconciler.etcd.survey import Survey
from reconciler.etcd.values import options

_DEFAULT_QUOTA = 2 << 30
# An alarm that is cleared with less room than this would soon be back.
_FULL = 0.9
# Defragmenting blocks a member, so it must free half its file, and this share of the quota.
_WORTH_FREEING = 0.05
_SECONDS_BETWEEN_RUNS = 600
_SECONDS_BETWEEN_RUNS_WHEN_FULL = 30


def quota(found: Survey) -> int:
    given = re.findall(r"(?m)^--?quota-backend-bytes[= ](\d+)$", "\n".join(options(found)))
    return (given and int(given[-1])) or _DEFAULT_QUOTA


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
    elif "NOSPACE" in found.alarms and largest_file(found) < _FULL * quota(found) and not _uncleaned(found):
        alarm, why = "NOSPACE", "every member has room"
    else:
        return None
    message = f"cleared the alarm {alarm}, as {why}"
    return Disarm(reason="AlarmCleared", message=message, door=leaders_door(found), alarm=alarm)


def _uncleaned(found: Survey) -> list[int]:
    """Under NOSPACE, the members whose files may shrink. etcd's own figure lags while nothing is written."""
    if "NOSPACE" not in found.alarms:
        return []
    return [
        at
        for at in found.voters & found.records.keys()
        if found.answers[at].bytes_on_disk >= _FULL * quota(found) / 2
        and found.facts.volumes[at].defragmented_revision != found.answers[at].revision
        and found.facts.now - found.facts.volumes[at].defragmented_at > _SECONDS_BETWEEN_RUNS_WHEN_FULL
    ]


def _is_worth_it(found: Survey, ordinal: int) -> bool:
    answer = found.answers[ordinal]
    free = answer.bytes_on_disk - answer.bytes_in_use
    rest = _SECONDS_BETWEEN_RUNS_WHEN_FULL if found.alarms else _SECONDS_BETWEEN_RUNS
    has_rested = found.facts.now - found.facts.volumes[ordinal].defragmented_at > rest
    would_fit = answer.bytes_in_use < _FULL * quota(found) <= answer.bytes_on_disk
    if has_rested and would_fit and found.alarms:
        return True
    return has_rested and free >= max(answer.bytes_on_disk / 2, _WORTH_FREEING * quota(found))


def defragment(found: Survey) -> Step | None:
    """A member that is still at it does not answer, so the next waits."""
    if not found.are_voters_healthy or found.listed.keys() != found.voters or "CORRUPT" in found.alarms:
        return None
    due = _uncleaned(found) or [at for at in found.voters & found.records.keys() if _is_worth_it(found, at)]
    if not due:
        return None
    ordinal = min(due, key=lambda at: (at == found.leader, at))
    is_full, name = "NOSPACE" in found.alarms, pod_name(found.resource, ordinal)
    return move_leader_from(found, ordinal) or Defragment(
        reason="Defragmented",
        message=f"{'compacted the history and ' * is_full}defragmented {name}",
        door=door_to(found.resource, found.facts, ordinal),
        volume=found.facts.volumes[ordinal],
        now=found.facts.now,
        revision=found.answers[ordinal].revision,
        drops_history=is_full,
        witnesses=tuple(found.facts.pods[at] for at in sorted(found.voters)),
    )
