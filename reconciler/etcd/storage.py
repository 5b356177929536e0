"""What is asked of a member's volume, whether the spec or a claim says it."""

from dataclasses import dataclass

from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.quantity import parse_quantity


@dataclass(frozen=True)
class Storage:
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
        """The first field that an existing volume does not meet and cannot change, and what it has."""
        if self.is_ephemeral != actual.is_ephemeral:
            return "ephemeral", "true" if actual.is_ephemeral else None
        if self.limit != actual.limit and parse_quantity(self.limit) != parse_quantity(actual.limit):
            return "volumeSizeLimit", actual.limit
        if self.class_name not in (None, actual.class_name):
            return "storageClassName", actual.class_name
        return ("accessModes", actual.access_mode) if self.access_mode != actual.access_mode else None


EPHEMERAL = Storage(is_ephemeral=True)
