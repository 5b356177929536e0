"""etcd's own list of members, and whether it is certain enough to act on."""

from collections.abc import Mapping

from reconciler.driver import Resource
from reconciler.etcd.facts import Answer, Member
from reconciler.etcd.names import ordinal_at


def best_list(answers: Mapping[int, Answer]) -> tuple[Member, ...] | None:
    """The leader's list is current, and that of a member that has a leader nearly so."""
    ranked = sorted(
        answers.values(), key=lambda answer: (answer.leader_id != answer.member_id, not answer.leader_id)
    )
    return next((answer.members for answer in ranked if answer.members), None)


def _votes(members: tuple[Member, ...] | None) -> set[tuple[str, bool]]:
    return {(member.id, member.is_learner) for member in members or ()}


class Membership:
    def __init__(
        self, resource: Resource, members: tuple[Member, ...] | None, answers: Mapping[int, Answer]
    ) -> None:
        places = [(ordinal_at(resource, member.peer_url), member) for member in members or ()]
        self.listed: Mapping[int, Member] = {at: member for at, member in places if at is not None}
        # Those that someone else has added, at addresses that are not ours.
        self.strangers = [member for at, member in places if at is None]
        self.voters = frozenset(at for at, member in self.listed.items() if not member.is_learner)
        # Known only if a quorum names it and has this very list: a deposed leader may still answer.
        self.leader: int | None = None
        votes = _votes(members)
        # The voters that have this very list, and so have applied all before its last change.
        self.in_agreement = frozenset(
            at
            for at, answer in answers.items()
            if at in self.voters and (answer.members is members or _votes(answer.members) == votes)
        )
        followed = [answers[at].leader_id for at in self.in_agreement]
        quorum = sum(not is_learner for _, is_learner in votes) // 2 + 1
        for at, answer in answers.items():
            if answer.leader_id == answer.member_id and followed.count(answer.member_id) >= quorum:
                self.leader = at
