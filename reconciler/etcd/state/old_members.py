"""The members of a cluster that is being joined. They have no ordinal, so negative numbers stand for them."""

import re
from collections.abc import Sequence

from reconciler.etcd.state.facts import Answer, Member, OldEndpoint
from reconciler.etcd.state.join_record import JoinPhase, JoinRecord


def credible(
    endpoints: Sequence[OldEndpoint],
    cluster_id: str | None,
    join: JoinRecord | None,
    own_list: Sequence[Member] | None,
) -> list[Answer]:
    """The answers that come from the cluster that is being joined.

    Old members that restart with empty volumes found a new cluster with the same IDs. Its list lacks our
    members, whose volumes would then seem to be of no use.
    """
    answers = [item.answer for item in endpoints if item.answer and item.answer.cluster_id == cluster_id]
    if join and join.course is JoinPhase.RETIRING and own_list:
        answers = [item for item in answers if any(item.member_id == each.id for each in own_list)]
    return [item for item in answers if item.revision >= (join.revision if join else 0)]


def printable(text: str) -> str:
    """Whoever runs the old cluster chose its names and URLs."""
    return re.sub(r"[^\w.:/\[\]+-]", "?", text[:300], flags=re.ASCII)


class OldMembers:
    """Empty unless a join is being checked, or is under way."""

    def __init__(
        self,
        members: Sequence[Member] = (),
        answers: Sequence[Answer] = (),
        endpoints: Sequence[OldEndpoint] = (),
    ) -> None:
        ranked = sorted(members, key=lambda member: member.peer_url)
        self.listed = {-number: member for number, member in enumerate(ranked, 1)}
        places = {member.id: at for at, member in self.listed.items()}
        self.endpoints = {
            places[item.answer.member_id]: item
            for item in endpoints
            if item.answer and item.answer in answers and item.answer.member_id in places
        }
        self.answers = {at: item.answer for at, item in self.endpoints.items() if item.answer}
        self.voters = frozenset(at for at, member in self.listed.items() if not member.is_learner)
        self.healthy = frozenset(at for at in self.voters & self.answers.keys() if self.answers[at].leader_id)

    @property
    def are_healthy(self) -> bool:
        return self.listed.keys() == self.healthy

    @property
    def alarms(self) -> list[str]:
        return sorted({alarm for answer in self.answers.values() for alarm in answer.alarms})

    def name_of(self, place: int) -> str:
        return printable(self.listed[place].name) or self.listed[place].id

    @property
    def names(self) -> str:
        return ", ".join(map(self.name_of, self.listed))
