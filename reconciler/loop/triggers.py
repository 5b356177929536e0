"""Which resource an event is about, and whether it is worth a pass."""

from collections.abc import Hashable

from reconciler.kube.store import Entry
from reconciler.manifests import names
from reconciler.manifests.objects import Manifest, ObjectId


def owner_of_child(child: Manifest) -> Hashable:
    labels = child["metadata"].get("labels") or {}
    return labels.get(names.OWNER_KIND), labels.get(names.OWNER_NAME)


def resource_as_owner(resource: Manifest) -> Hashable:
    group, kind, _, name = ObjectId.of(resource)
    return names.owner_kind_label(group, kind), names.shorten(name)


def intent(resource: Manifest) -> list[object]:
    """All that a pass depends on in a resource, other than its status."""
    metadata = resource["metadata"]
    return [
        metadata.get(key) or None
        for key in ("uid", "generation", "labels", "annotations", "deletionTimestamp")
    ]


def changes_intent(old: Entry | None, new: Entry | None) -> bool:
    return not (old and new and intent(old.load()) == intent(new.load()))
