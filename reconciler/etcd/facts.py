"""What `observe` finds. Members, pods and volumes are matched by their ordinal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.driver import Resource
from reconciler.etcd.records import Record
from reconciler.etcd.storage import Storage
from reconciler.manifests.objects import Manifest

CLIENT_PORT = 2379
PEER_PORT = 2380


def pod_name(resource: Resource, ordinal: int) -> str:
    return f"{resource.name}-{ordinal}"


def claim_name(resource: Resource, ordinal: int) -> str:
    return f"etcd-data-{pod_name(resource, ordinal)}"


def peer_url(resource: Resource, ordinal: int) -> str:
    """Without the cluster's domain: etcd stores this, so no setting may change it."""
    return f"http://{pod_name(resource, ordinal)}.{resource.name}.{resource.namespace}.svc:{PEER_PORT}"


def wanted_version(resource: Resource) -> str:
    return str(resource.spec["version"]).removeprefix("v")


@dataclass(frozen=True)
class Volume:
    # None for a claim that the driver did not make, such as one that replaces a deleted claim.
    record: Record | None
    storage: Storage
    is_being_deleted: bool = False
    claim: Manifest = field(default_factory=dict)


@dataclass(frozen=True)
class Pod:
    version: str
    is_ready: bool = False
    runs_etcd: bool = False
    # It stopped because its volume is empty and it has no permit to start so.
    found_no_data: bool = False
    # It was made from an earlier pod template.
    is_outdated: bool = False
    is_being_deleted: bool = False
    # It belongs to a deleted StatefulSet, and keeps the new one from using its name.
    is_left_over: bool = False
    # Why it does not run etcd, in Kubernetes' words.
    trouble: str = ""
    manifest: Manifest = field(default_factory=dict)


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


@dataclass(frozen=True)
class Workload:
    """The live StatefulSet."""

    replicas: int
    storage: Storage


@dataclass(frozen=True)
class Facts:
    volumes: Mapping[int, Volume] = field(default_factory=dict)
    pods: Mapping[int, Pod] = field(default_factory=dict)
    answers: Mapping[int, Answer] = field(default_factory=dict)
    # Why a pod that runs etcd gave no answer. Its state is unknown, not lost.
    silences: Mapping[int, str] = field(default_factory=dict)
    workload: Workload | None = None
