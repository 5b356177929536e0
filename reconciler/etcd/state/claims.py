"""A member's volume, as its PersistentVolumeClaim describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.driver import Resource
from reconciler.etcd.state.records import EXAMINED, ClaimRecord, Defragmentation, Stage
from reconciler.manifests.objects import Json, Manifest, annotation, dig, is_being_deleted
from reconciler.manifests.quantity import parse_quantity


@dataclass(frozen=True)
class Storage:
    """What is asked of a volume, by the spec or by an existing claim."""

    request: Json = None
    limit: Json = None
    class_name: str | None = None
    access_mode: str = ""
    # The data is in the pod, and a ConfigMap holds the record in place of a claim.
    is_ephemeral: bool = False

    @classmethod
    def from_spec(cls, spec: Manifest) -> "Storage":
        given = spec["storageSpec"]
        if given.get("ephemeral"):
            return EPHEMERAL
        return cls(
            given["volumeSizeRequest"],
            given.get("volumeSizeLimit"),
            given.get("storageClassName") or None,
            given["accessModes"],
        )

    @classmethod
    def from_claim(cls, claim: Manifest) -> "Storage":
        if "spec" not in claim:
            return EPHEMERAL
        return cls(
            dig(claim, "spec", "resources", "requests", "storage"),
            dig(claim, "spec", "resources", "limits", "storage"),
            dig(claim, "spec", "storageClassName"),
            dig(claim, "spec", "accessModes", default=[""])[0],
        )

    @property
    def requested_bytes(self) -> int:
        return int(parse_quantity(self.request) or 0)

    def is_larger_than(self, other: "Storage") -> bool:
        if self.request == other.request or self.is_ephemeral or other.is_ephemeral:
            return False
        return self.requested_bytes > other.requested_bytes

    def mismatch(self, actual: "Storage") -> tuple[str, Json] | None:
        """The first immutable field in which an existing volume differs, and that volume's value."""
        if self.is_ephemeral != actual.is_ephemeral:
            return "ephemeral", "true" if actual.is_ephemeral else None
        if self.limit != actual.limit and parse_quantity(self.limit) != parse_quantity(actual.limit):
            return "volumeSizeLimit", actual.limit
        if self.class_name not in (None, actual.class_name):
            return "storageClassName", actual.class_name
        return ("accessModes", actual.access_mode) if self.access_mode != actual.access_mode else None


EPHEMERAL = Storage(is_ephemeral=True)


@dataclass(frozen=True)
class Volume:
    # None for a claim that the driver did not make, such as one that replaces a deleted claim.
    record: ClaimRecord | None
    storage: Storage
    is_being_deleted: bool = False
    claim: Manifest = field(default_factory=dict)
    # The claim lacks the resource's labels, so neither the driver nor the StatefulSet made it.
    is_foreign: bool = False
    is_bound: bool = True
    # The PersistentVolume that the claim was bound to no longer exists.
    is_gone: bool = False
    # The volume is provisioned new for this claim, and not from a snapshot or another claim.
    began_empty: bool = True
    # False while the claim has neither a volume nor a data source.
    has_storage: bool = True
    # In bytes.
    capacity: int = 0
    # What a recovery's Job reported about the volume, by task ID.
    reports: Mapping[str, str] = field(default_factory=dict)
    defragmentation: Defragmentation = field(default_factory=Defragmentation)

    @property
    def uid(self) -> str | None:
        """None for a claim that only a preview has made."""
        uid: str | None = dig(self.claim, "metadata", "uid")
        return uid

    @property
    def size(self) -> Json:
        """An input of task IDs, so that a Job which ran out of space is repeated after a resize.

        It changes when a resize is requested and when it completes, but not when the claim is first bound.
        """
        return [self.storage.request, self.capacity > 0 and self.capacity < self.storage.requested_bytes]

    @property
    def record_names_a_snapshot(self) -> bool:
        return bool(self.record and self.record.snapshot)

    @property
    def stage(self) -> Stage | None:
        return self.record.stage if self.record else None

    @property
    def is_lost_with_pod(self) -> bool:
        return self.is_being_deleted or self.storage.is_ephemeral


def read_volume(resource: Resource, claim: Manifest) -> Volume:
    phase, metadata, spec = dig(claim, "status", "phase"), claim["metadata"], claim.get("spec", {})
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "EtcdCluster"]
    has_source = bool(spec.get("dataSource") or spec.get("dataSourceRef") or spec.get("selector"))
    task, _, report = (annotation(claim, EXAMINED) or "").partition(" ")
    return Volume(
        record=ClaimRecord.read(claim),
        storage=Storage.from_claim(claim),
        # A claim owned by an earlier resource of this name is about to be garbage collected.
        is_being_deleted=is_being_deleted(claim) or any(uid != resource.uid for uid in owners),
        claim=claim,
        is_foreign=not resource.labels.items() <= metadata.get("labels", {}).items(),
        is_bound=phase == "Bound",
        is_gone=phase == "Lost",
        # Provisioners name a new volume after its claim.
        began_empty=not has_source and spec.get("volumeName") in (None, f"pvc-{metadata.get('uid')}"),
        has_storage=has_source or "volumeName" in spec or not spec,
        capacity=int(parse_quantity(dig(claim, "status", "capacity", "storage")) or 0),
        reports={task: report} if task else {},
        defragmentation=Defragmentation.read(claim),
    )
