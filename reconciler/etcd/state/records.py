"""The durable record of a cluster, kept as annotations on its claims.

Status and ConfigMaps can be lost while the data lives on. A claim lasts as long as its data does.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from reconciler.etcd.state.join_record import JoinRecord
from reconciler.manifests.objects import Manifest, annotation

PREFIX = "etcd.template-reconciler.dev/"
# The annotation with a recovery task's ID, and that task's report on the volume.
EXAMINED = PREFIX + "examined"
FAILED = PREFIX + "defragmentation-failed"
_LAST = PREFIX + "defragmented"
_OPEN = PREFIX + "defragmenting"


class Stage(StrEnum):
    """How far a claim's member has come. A "permit" is a claim at the stage PERMITTED."""

    # Never yet allowed to start, so no member has used it.
    RESERVED = "reserved"
    # Its member may start with an empty data folder.
    PERMITTED = "permitted"
    # Its member has been part of the cluster, so an empty folder means lost data.
    STARTED = "started"


@dataclass(frozen=True)
class ClaimRecord:
    stage: Stage
    size: int | None = None
    # Gives each resource's bootstrap, and each recovery, its own cluster and member IDs.
    token: str | None = None
    # The etcd version that the member last ran.
    version: str | None = None
    cluster_id: str | None = None
    member_id: str | None = None
    # The ordinals that have a vote, where they are not just those below `size`.
    voters: frozenset[int] | None = None
    is_tls: bool = False
    # NAMESPACE/NAME of the resource. The first release did not write it.
    owner: str | None = None
    # The snapshot that was restored to the volume. On a reserved claim, the one a Job may be restoring.
    snapshot: str | None = None
    # The tag of the gate's image, which a cluster keeps for life.
    busybox: str | None = None
    # The StatefulSet's revision with which its member last served.
    template: str | None = None
    # The member's revision and the cluster's, at the time when the member was seen to be ahead.
    diverged: tuple[int, int] | None = None
    # The IDs of the voters that were seen to have writes which its member lacks.
    behind: frozenset[str] = frozenset()
    # Set while the cluster has members from before spec.join.
    join: JoinRecord | None = None
    # Set once those have gone.
    was_joined: bool = False
    # The UID of the claim that the cluster began on, or the ID of the cluster that was joined. It tells
    # apart the clusters that one resource has in turn. The first release did not write it.
    origin: str | None = None

    @classmethod
    def read(cls, claim: Manifest) -> "ClaimRecord | None":
        def text(key: str) -> str | None:
            return annotation(claim, PREFIX + key)

        if (stage := text("stage")) is None:
            return None
        ahead, behind = [*numbers(text("diverged")), 0, 0][:2]
        return cls(
            # A stage that a later release wrote must not be taken for a permit.
            stage=Stage(stage) if stage in set(Stage) else Stage.STARTED,
            size=next(iter(numbers(text("size"))), None),
            token=text("token"),
            version=text("version"),
            cluster_id=text("cluster-id"),
            member_id=text("member-id"),
            voters=frozenset(numbers(text("voters"))) or None,
            is_tls=text("tls") == "true",
            owner=text("owner"),
            snapshot=text("snapshot"),
            busybox=text("busybox"),
            template=text("template"),
            diverged=(ahead, behind) if text("diverged") else None,
            behind=frozenset(filter(None, (text("behind") or "").split(","))),
            join=None if (join := text("join")) is None else JoinRecord.read(join),
            was_joined=text("joined") == "true",
            origin=text("origin"),
        )

    def annotations(self) -> dict[str, str | None]:
        """None removes an annotation."""
        values = {
            "stage": self.stage,
            "size": self.size,
            "token": self.token,
            "version": self.version,
            "cluster-id": self.cluster_id,
            "member-id": self.member_id,
            "voters": ",".join(map(str, sorted(self.voters or ()))),
            "tls": self.is_tls and "true",
            "owner": self.owner,
            "snapshot": self.snapshot,
            "busybox": self.busybox,
            "template": self.template,
            "diverged": ",".join(map(str, self.diverged or ())),
            "behind": ",".join(sorted(self.behind)),
            "join": self.join and self.join.text(),
            "joined": self.was_joined and "true",
            "origin": self.origin,
        }
        return {PREFIX + key: str(value) if value else None for key, value in values.items()}

    @property
    def voting(self) -> frozenset[int]:
        return self.voters or frozenset(range(self.size or 0))


def numbers(text: str | None) -> list[int]:
    return [int(part) for part in (text or "").split(",") if part.isdecimal()]


class DefragAttempt(NamedTuple):
    """The member as it was when a defragmentation began."""

    time: int
    bytes_on_disk: int
    restarts: int
    pod_uid: str


@dataclass(frozen=True)
class Defragmentation:
    """A member's last defragmentation, kept on its claim so that a failure outlasts the reconciler."""

    # When the last request was sent, and etcd's revision at that time.
    time: int = 0
    revision: int = 0
    # A defragmentation whose end has not been seen.
    attempt: DefragAttempt | None = None
    # Why the last one failed, and the volume's size in bytes at the time.
    failure: str = ""
    failed_at_capacity: int = 0

    @classmethod
    def read(cls, claim: Manifest) -> "Defragmentation":
        time, revision = [*numbers(annotation(claim, _LAST)), 0, 0][:2]
        figures, _, pod_uid = (annotation(claim, _OPEN) or "").partition(" ")
        began, size, restarts = [*numbers(figures), 0, 0, 0][:3]
        capacity, _, failure = (annotation(claim, FAILED) or "").partition(" ")
        attempt = DefragAttempt(began, size, restarts, pod_uid) if began else None
        return cls(time, revision, attempt, failure, next(iter(numbers(capacity)), 0))

    def annotations(self) -> dict[str, str | None]:
        """None removes an annotation."""
        attempt = self.attempt
        return {
            _LAST: f"{self.time},{self.revision}" if self.time else None,
            _OPEN: attempt and f"{attempt.time},{attempt.bytes_on_disk},{attempt.restarts} {attempt.pod_uid}",
            FAILED: f"{self.failed_at_capacity} {self.failure}" if self.failure else None,
        }
