"""The durable record of a cluster, kept as annotations on its claims.

Status and ConfigMaps can be lost while the data lives on. A claim lasts as long as its data does.
"""

from dataclasses import dataclass
from enum import StrEnum

from reconciler.manifests.objects import Manifest, annotation

PREFIX = "etcd.template-reconciler.dev/"


class Stage(StrEnum):
    # Made for a bootstrap, and never yet allowed to start. Only now may missing claims be made.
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
    version: str | None = None
    cluster_id: str | None = None

    @classmethod
    def read(cls, claim: Manifest) -> "Record | None":
        stage, size, token, version, cluster_id = (annotation(claim, PREFIX + key) for key in _KEYS)
        if stage is None:
            return None
        # A stage that a later release wrote must not be taken for a permit.
        known = Stage(stage) if stage in set(Stage) else Stage.STARTED
        return cls(known, int(size) if size and size.isdecimal() else None, token, version, cluster_id)

    def annotations(self) -> dict[str, str]:
        values = (self.stage, self.size, self.token, self.version, self.cluster_id)
        return {
            PREFIX + key: str(value) for key, value in zip(_KEYS, values, strict=True) if value is not None
        }


_KEYS = ("stage", "size", "token", "version", "cluster-id")
