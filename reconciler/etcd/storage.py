"""What is asked of a member's volume, whether the spec or a claim says it."""

from dataclasses import dataclass

from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.quantity import parse_quantity


@dataclass(frozen=True)
class Storage:
    request: Json
    limit: Json
    class_name: str | None
    access_mode: str

    @classmethod
    def from_spec(cls, spec: Manifest) -> "Storage":
        given = spec["storageSpec"]
        return cls(
            given["volumeSizeRequest"],
            given.get("volumeSizeLimit"),
            given.get("storageClassName") or None,
            given["accessModes"],
        )

    @classmethod
    def from_claim(cls, claim: Manifest) -> "Storage":
        return cls(
            dig(claim, "spec", "resources", "requests", "storage"),
            dig(claim, "spec", "resources", "limits", "storage"),
            dig(claim, "spec", "storageClassName"),
            dig(claim, "spec", "accessModes", default=[""])[0],
        )

    def mismatch(self, actual: "Storage") -> tuple[str, Json] | None:
        """The first field of the spec that an existing volume does not meet, and what the volume has."""
        if parse_quantity(self.request) != parse_quantity(actual.request):
            return "volumeSizeRequest", actual.request
        if parse_quantity(self.limit) != parse_quantity(actual.limit):
            return "volumeSizeLimit", actual.limit
        if self.class_name not in (None, actual.class_name):
            return "storageClassName", actual.class_name
        return ("accessModes", actual.access_mode) if self.access_mode != actual.access_mode else None
