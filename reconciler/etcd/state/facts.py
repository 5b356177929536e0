"""What `observe` finds. Members, pods and volumes are matched by their ordinal."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from reconciler.etcd.state.archiver import Archiver
from reconciler.etcd.state.claims import Volume
from reconciler.etcd.state.jobs import JobRun
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.tls_secrets import TlsSecrets
from reconciler.etcd.state.users import User, UserSecrets
from reconciler.etcd.state.workload import Workload
from reconciler.manifests.objects import Manifest


@dataclass(frozen=True)
class Member:
    """An entry in etcd's own list. IDs are in hex, as etcdctl shows them."""

    id: str
    name: str
    peer_url: str
    is_learner: bool = False
    has_started: bool = True
    has_more_peer_urls: bool = False


@dataclass(frozen=True)
class Answer:
    """What one member says of itself and of the cluster."""

    cluster_id: str
    member_id: str
    version: str
    leader_id: str | None
    # None from a learner, which does not give the list.
    members: tuple[Member, ...] | None
    alarms: tuple[str, ...] = ()
    revision: int = 0
    applied_index: int = 0
    committed_index: int = 0
    bytes_on_disk: int = 0
    bytes_in_use: int = 0
    is_auth_on: bool = False
    # A hash of the member's keys. Read only under a CORRUPT alarm.
    checksum: str | None = None
    # The PEM certificate that the member presents. Read only while an old CA waits to be dropped.
    certificate: str | None = None
    # As in MemberMetrics. Read only while a request to defragment runs.
    defragment_seconds: float | None = None


@dataclass(frozen=True)
class MemberMetrics:
    """From a member's metrics port, which needs neither quorum nor a login."""

    member_id: str
    revision: int
    has_leader: bool
    # The time that this process has spent on defragmentations that succeeded.
    defragment_seconds: float | None = None


class TlsFault(Enum):
    NO_CONNECTION = auto()
    NO_TLS = auto()
    NOT_TRUSTED = auto()
    REFUSES_OURS = auto()


@dataclass(frozen=True)
class Handshake:
    """How a TLS handshake with an old member went."""

    fault: TlsFault | None = None
    # OpenSSL's words for the fault.
    detail: str = ""
    # What the member presented, in PEM.
    certificate: str = ""


@dataclass(frozen=True)
class OldEndpoint:
    """What was found at one of spec.join.endpoints."""

    url: str
    # Empty if there is none.
    pod: Manifest = field(default_factory=dict)
    answer: Answer | None = None
    # Why there is no answer.
    error: str = ""
    # Tried only to explain a missing answer.
    as_client: Handshake | None = None
    # Tried only before the first change.
    as_peer: Handshake | None = None
    # Whether root's password is that in spec.auth.rootSecret. None if that was not found out.
    takes_password: bool | None = None
    # The IDs of the peers that it has connected to. Read only until one of our members has a vote.
    reaches: frozenset[str] = frozenset()

    @property
    def peer_url(self) -> str:
        answer = self.answer
        members = (answer.members or ()) if answer else ()
        return next((item.peer_url for item in members if answer and item.id == answer.member_id), "")


@dataclass(frozen=True)
class WarningEvent:
    """The latest Warning Event about an object that is stuck."""

    text: str
    # False if the Events cannot be read, and the text only says where to look.
    is_known: bool = True


@dataclass(frozen=True, repr=False)
class Passwords:
    """The passwords of etcd's root user."""

    wanted: str | None = None
    in_use: str | None = None
    # Passwords that etcd may have: each is stored before it is set, as the reply may be lost.
    # None if that list cannot be read, so that etcd may have any password.
    tried: tuple[str, ...] | None = ()
    # The Secret that holds `in_use` and `tried`.
    store: Manifest | None = None

    @property
    def candidates(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.in_use, self.wanted, *(self.tried or ())])))


@dataclass(frozen=True)
class Facts:
    volumes: Mapping[int, Volume] = field(default_factory=dict)
    pods: Mapping[int, Pod] = field(default_factory=dict)
    answers: Mapping[int, Answer] = field(default_factory=dict)
    # Why a pod that runs etcd gave no answer. Its state is unknown, not lost.
    query_errors: Mapping[int, str] = field(default_factory=dict)
    workload: Workload | None = None
    now: float = 0
    # Both are None in offline commands. `tls` is also None for a cluster without TLS.
    tls: TlsSecrets | None = None
    passwords: Passwords | None = None
    # The users that are declared, or that the driver made. None if they were not read.
    users: Mapping[str, User] | None = None
    users_error: str | None = None
    # None in offline commands.
    user_secrets: Mapping[str, UserSecrets] | None = None
    # None unless it is wanted and its Deployment exists.
    archiver: Archiver | None = None
    runs: tuple[JobRun, ...] = ()
    # False if Jobs cannot be listed, so that `runs` is empty whatever exists.
    are_runs_known: bool = True
    # Read only from the members that gave no answer.
    metrics: Mapping[int, MemberMetrics] = field(default_factory=dict)
    # From a linearizable read after `metrics`. A member whose metrics show a higher revision has diverged.
    confirmed_revision: int | None = None
    # Read again from the members whose answer had a lower revision than another's, once they had applied
    # all that any answer knew to be committed. A revision that is still lower is thus no mere delay.
    caught_up_revisions: Mapping[int, int] = field(default_factory=dict)
    # By the object's "Kind/name".
    warnings: Mapping[str, WarningEvent] = field(default_factory=dict)
    # Read only while a join is being checked, or is under way.
    old: tuple[OldEndpoint, ...] = ()

    def run_of(self, task_id: str) -> JobRun:
        return next((run for run in self.runs if run.task == task_id), JobRun(task_id))
