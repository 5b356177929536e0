"""What `observe` finds. Members, pods and volumes are matched by their ordinal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.etcd.defragmentation import Defragmentation
from reconciler.etcd.disasters.jobs import Run
from reconciler.etcd.evidence import NOT_EXAMINED, Evidence
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.storage import Storage
from reconciler.etcd.tls.secrets import KeyPair, TlsSecrets
from reconciler.manifests.objects import Json, Manifest


@dataclass(frozen=True)
class Volume:
    # None for a claim that the driver did not make, such as one that replaces a deleted claim.
    record: Record | None
    storage: Storage
    is_being_deleted: bool = False
    claim: Manifest = field(default_factory=dict)
    # It lacks the resource's labels, so not even the StatefulSet made it.
    is_foreign: bool = False
    is_bound: bool = True
    # The PersistentVolume that it was bound to no longer exists.
    is_gone: bool = False
    # Its volume was, or will be, made new for it, and not from a snapshot or another claim.
    began_empty: bool = True
    # False while it has no volume, and names nothing that one would be filled from.
    has_storage: bool = True
    # In bytes.
    capacity: int = 0
    # What a recovery's Job said of it, by the task.
    reports: Mapping[str, str] = field(default_factory=dict)
    defragmentation: Defragmentation = field(default_factory=Defragmentation)

    @property
    def size(self) -> Json:
        """Changes when it is asked to grow, and again when it has grown, but not when it is first bound."""
        return [self.storage.request, self.capacity > 0 and self.capacity < self.storage.requested_bytes]

    @property
    def record_names_a_snapshot(self) -> bool:
        return bool(self.record and self.record.snapshot)

    @property
    def stage(self) -> Stage | None:
        return self.record.stage if self.record else None

    @property
    def dies_with_its_pod(self) -> bool:
        return self.is_being_deleted or self.storage.is_ephemeral


@dataclass(frozen=True)
class Pod:
    version: str
    is_ready: bool = False
    runs_etcd: bool = False
    # What its gate, or etcd as it keeps stopping, says of its volume.
    volume: Evidence = NOT_EXAMINED
    # Its gate, or etcd's own check of the permit, does not let it start.
    is_kept_out: bool = False
    # etcd finds no log, and cannot say why. Only a new pod runs the gate again.
    has_lost_its_log: bool = False
    # It has the first release's gate, which finds no log and cannot say why.
    released_gate_refuses: bool = False
    # How often etcd has ended in it.
    restarts: int = 0
    # The StatefulSet's revision that it was made from.
    template: str | None = None
    # It was made from an earlier pod template.
    is_outdated: bool = False
    is_being_deleted: bool = False
    # It belongs to a deleted StatefulSet, and keeps the new one from using its name.
    is_left_over: bool = False
    # Why it does not run etcd, in Kubernetes' words.
    trouble: str = "is starting"
    # That trouble is more than a slow start.
    has_failed: bool = False
    is_unschedulable: bool = False
    # The CAs that it started with. None without TLS.
    trust: str | None = None
    manifest: Manifest = field(default_factory=dict)

    @property
    def is_going(self) -> bool:
        return self.is_being_deleted or self.is_left_over


@dataclass(frozen=True)
class Member:
    """An entry in etcd's own list. IDs are in hex, as etcdctl shows them."""

    id: str
    name: str
    peer_url: str
    is_learner: bool = False
    has_started: bool = True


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
    bytes_on_disk: int = 0
    bytes_in_use: int = 0
    is_auth_on: bool = False
    # Of its keys. Asked for only under a CORRUPT alarm.
    checksum: str | None = None
    # The PEM that it presents. Asked for only while an old CA waits to be dropped.
    certificate: str | None = None


@dataclass(frozen=True)
class Vitals:
    """From a member's metrics port, which needs neither quorum nor a login."""

    member_id: str
    revision: int
    has_leader: bool


@dataclass(frozen=True)
class Complaint:
    """The latest Warning of Kubernetes about an object that waits."""

    text: str
    # False if the Events cannot be read, and the text only says where to look.
    is_known: bool = True


@dataclass(frozen=True)
class Workload:
    """The live StatefulSet."""

    replicas: int
    storage: Storage
    version: str = ""
    trust: str | None = None
    # The flags of its template, from etcdOptions and their defaults.
    options: tuple[str, ...] = ()
    # Until its controller has seen the newest template, no pod is known to be outdated.
    is_observed: bool = True
    has_reporting_gate: bool = True
    gate_image: str = ""
    # For the annotation by which pods with the first release's gate are spared a restart.
    kept_revision: str | None = None
    current_revisions: frozenset[str] = frozenset()
    manifest: Manifest = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Passwords:
    """Those of etcd's user root."""

    wanted: str | None = None
    in_use: str | None = None
    # Each is stored before a change, whose reply may be lost.
    tried: tuple[str, ...] = ()
    # The Secret that holds the last two.
    store: Manifest | None = None

    @property
    def candidates(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.in_use, self.wanted, *self.tried])))


@dataclass(frozen=True, repr=False)
class Door:
    """All that it takes to talk to one member."""

    pod: Manifest
    host_name: str
    passwords: Passwords
    # A command is sent only if this member answers, as a pod's address can pass to another.
    member_id: str | None = None
    client: KeyPair | None = None
    authorities: str = ""


@dataclass(frozen=True)
class Facts:
    volumes: Mapping[int, Volume] = field(default_factory=dict)
    pods: Mapping[int, Pod] = field(default_factory=dict)
    answers: Mapping[int, Answer] = field(default_factory=dict)
    # Why a pod that runs etcd gave no answer. Its state is unknown, not lost.
    silences: Mapping[int, str] = field(default_factory=dict)
    workload: Workload | None = None
    now: float = 0
    # Each is None where no cluster was asked, and the first also without TLS.
    tls: TlsSecrets | None = None
    passwords: Passwords | None = None
    runs: tuple[Run, ...] = ()
    # Of the members that gave no answer.
    vitals: Mapping[int, Vitals] = field(default_factory=dict)
    # From a linearizable read after the vitals, so no member of the cluster can have been ahead of it.
    confirmed_revision: int | None = None
    # By the object's "Kind/name".
    complaints: Mapping[str, Complaint] = field(default_factory=dict)

    def run_of(self, task_id: str) -> Run:
        return next((run for run in self.runs if run.task == task_id), Run(task_id))
