"""Which objects a resource asks to read, and whether those of another namespace consent."""

import re
from typing import NamedTuple

from reconciler.manifests import names
from reconciler.manifests.objects import Kind, Manifest, annotation, dig


class Query(NamedTuple):
    kind: Kind
    # Empty for a kind that has none.
    namespace: str
    # Either a name, or labels and the most objects that may have them.
    name: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    limit: int = 1
    # What an object must list in its annotation `readable-by`. Empty where no consent is needed.
    reader: str = ""

    @property
    def selector(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.labels)

    def matches(self, manifest: Manifest) -> bool:
        """It needs only the object's metadata."""
        metadata = manifest["metadata"]
        return (
            (metadata.get("namespace") or "") == self.namespace
            and self.name in ("", metadata["name"])
            and all(dig(metadata, "labels", key) == value for key, value in self.labels)
            and (not self.reader or self.reader in _readers(manifest))
        )


def _readers(manifest: Manifest) -> list[str]:
    return re.split(r"[,\s]+", annotation(manifest, names.READABLE_BY) or "")
