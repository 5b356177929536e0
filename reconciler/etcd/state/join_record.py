"""What the claims record of a join, from before its first learner until the last old member has gone."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from reconciler.manifests.objects import Manifest


class JoinPhase(StrEnum):
    """The values of status.join.phase."""

    # Nothing has changed in the old cluster, and there is no record yet.
    CHECKING = "Checking"
    JOINING = "Joining"
    # Every member of ours votes, and one leads.
    JOINED = "Joined"
    RETIRING = "Retiring"
    UNDOING = "Undoing"
    UNDONE = "Undone"
    DONE = "Done"


# The phases that a record holds. If a crash leaves the claims disagreeing, the later one counts.
_COURSES = (JoinPhase.JOINING, JoinPhase.UNDOING, JoinPhase.UNDONE, JoinPhase.RETIRING)


@dataclass(frozen=True)
class JoinRecord:
    course: JoinPhase = JoinPhase.JOINING
    # A copy of spec.join.endpoints, which may be removed.
    endpoints: tuple[str, ...] = ()
    # The snapshot from before the first change.
    snapshot: str = ""
    # The old members' version, and their revision when the join or their retirement began.
    version: str = ""
    revision: int = 0
    # How many old members had a vote when they were last seen.
    votes: int = 0
    # The IDs of the old members whose removal was requested.
    retiring: frozenset[str] = frozenset()

    @classmethod
    def read(cls, text: str) -> "JoinRecord":
        """Text that is not understood still means a join, but one that may add and retire no member."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            fields = json.loads(text)
            if (course := JoinPhase(fields["course"])) in _COURSES:
                return cls(
                    course,
                    tuple(map(str, fields["endpoints"])),
                    str(fields["snapshot"]),
                    str(fields["version"]),
                    int(fields["revision"]),
                    int(fields["votes"]),
                    frozenset(map(str, fields["retiring"])),
                )
        return cls()

    def text(self) -> str:
        return json.dumps(vars(self) | {"retiring": sorted(self.retiring)})

    @property
    def is_undoing(self) -> bool:
        return self.course in (JoinPhase.UNDOING, JoinPhase.UNDONE)


def merged(records: Iterable[JoinRecord | None]) -> JoinRecord | None:
    if not (held := list(filter(None, records))):
        return None
    latest = max(held, key=lambda record: (_COURSES.index(record.course), bool(record.snapshot)))
    return replace(latest, retiring=frozenset[str]().union(*(record.retiring for record in held)))


def from_status(status: Manifest) -> JoinRecord | None:
    """For when every claim has been deleted. It leaves out a request to retire, which can be made again."""
    join = status.get("join", {})
    if (phase := join.get("phase")) in (None, JoinPhase.CHECKING, JoinPhase.DONE):
        return None
    return JoinRecord(
        JoinPhase(phase) if phase in (JoinPhase.UNDOING, JoinPhase.UNDONE) else JoinPhase.JOINING,
        tuple(join.get("endpoints", ())),
        join.get("snapshot", ""),
        status.get("currentVersion", ""),
        votes=len(join.get("oldMembers", ())),
    )
