"""etcd's data and its raft groups. A set of writes is a number, with one bit for each write."""

from dataclasses import dataclass, field, replace


@dataclass(eq=False)
class Group:
    """One etcd cluster. Its changes of members reach every member at once."""

    id: str
    # The namespace in its members' addresses.
    namespace: str
    members: dict = field(default_factory=dict)
    leader: int | None = None
    first_revision: int = 1

    @property
    def voters(self):
        return {at for at, member in self.members.items() if not member.is_learner}


@dataclass(frozen=True)
class Data:
    group: Group
    member_id: str
    writes: int = 0
    # The token of the Job that restored it, and the name of its source.
    restored: tuple[str, str] | None = None
    is_damaged: bool = False

    @property
    def revision(self):
        return self.group.first_revision + self.writes.bit_count()

    def with_writes(self, writes):
        return self if writes == self.writes else replace(self, writes=writes)


@dataclass
class Disk:
    data: Data | None = None
    # By the time of the recovery that moved it.
    set_aside: dict = field(default_factory=dict)
    is_unreadable: bool = False

    def give_up(self):
        self.data = self.data and replace(self.data, is_damaged=True)
        self.set_aside = {time: replace(data, is_damaged=True) for time, data in self.set_aside.items()}

    @property
    def writes(self):
        held = 0
        for data in (self.data, *self.set_aside.values()):
            held |= data.writes if data and not data.is_damaged else 0
        return held
