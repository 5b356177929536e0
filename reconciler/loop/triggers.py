"""Which changes to a resource are worth a pass."""

from reconciler.kube.store import Entry
from reconciler.manifests.objects import Manifest


def intent(resource: Manifest) -> list[object]:
    """All that a pass depends on in a resource, other than its status."""
    metadata = resource["metadata"]
    return [
        metadata.get(key) or None
        for key in ("uid", "generation", "labels", "annotations", "deletionTimestamp")
    ]


def changes_intent(old: Entry | None, new: Entry | None) -> bool:
    return not (old and new and intent(old.load()) == intent(new.load()))
