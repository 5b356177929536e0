"""The durable record of a cluster, kept as annotations on its claims.

Status and ConfigMaps can be lost while the data lives on. A claim lasts as long as its data does.
"""

from dataclasses import dataclass
from enum import StrEnum

from reconciler.manifests.objects import Manifest, annotation

PREFIX = "etcd.template-reconciler.dev/"


class Stage(StrEnum):
    # Never yet allowed to start, so no member has used it.
    RESERVED = "reserved"
    # Its member may start with an empty data folder.
    PERMITTED = "permitted"
    # Its member has been part of the cluster, so an empty folder means lost data.
    STARTED = "started"


@dataclass(frozen=True)
class Record:
    stage: Stage
    size: int | None = None
    # Gives each bootstrap its own cluster and member IDs.
    token: str | None = None
    # That which its member last ran.
    version: str | None = None
    cluster_id: str | None = None
    member_id: str | None = None
    # The ordinals that have a vote, where they are not just those below `size`.
    voters: frozenset[int] | None = None
    is_tls: bool = False

    @classmethod
    def read(cls, claim: Manifest) -> "Record | None":
        def text(key: str) -> str | None:
            return annotation(claim, PREFIX + key)

        if (stage := text("stage")) is None:
            return None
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
        }
        return {PREFIX + key: str(value) if value else None for key, value in values.items()}

    @property
    def voting(self) -> frozenset[int]:
        return self.voters or frozenset(range(self.size or 0))


def numbers(text: str | None) -> list[int]:
    return [int(part) for part in (text or "").split(",") if part.isdecimal()]
