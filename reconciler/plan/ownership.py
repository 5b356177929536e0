"""Decides who owns a live object. Labels alone prove nothing: other tools copy them."""

from enum import Enum

from reconciler.driver import Resource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, controller_of, dig, is_being_deleted
from reconciler.plan import fieldsets


class Ownership(Enum):
    OURS = "ours"
    # Its owner was a deleted resource of the same name, so the garbage collector is about to take it.
    PREDECESSORS = "predecessor's"
    ANOTHER_CONTROLLERS = "another controller's"
    # We applied it for another resource, without an owner reference: it was kept, or orphaned.
    ANOTHER_RESOURCES = "another resource's"
    NOBODYS = "nobody's"


def owner_of_child(child: Manifest) -> tuple[str | None, str | None]:
    """The values of its owner labels, by which caches group it."""
    labels = child["metadata"].get("labels") or {}
    return labels.get(names.OWNER_KIND), labels.get(names.OWNER_NAME)


def resource_as_owner(resource: Manifest) -> tuple[str | None, str | None]:
    """What `owner_of_child` gives for the resource's children."""
    group, kind, _, name = ObjectId.of(resource)
    return names.owner_kind_label(group, kind), names.shorten(name)


def _was_applied_by_us(live: Manifest) -> bool:
    return any(map(fieldsets.is_ours, fieldsets.entries(live)))


def ownership(live: Manifest, resource: Resource) -> Ownership:
    if controller := controller_of(live):
        if controller["uid"] == resource.uid:
            return Ownership.OURS
        is_same_kind = Kind.of(controller).group_kind == Kind.of(resource.manifest).group_kind
        is_namesake = is_same_kind and controller["name"] == resource.name
        return Ownership.PREDECESSORS if is_namesake else Ownership.ANOTHER_CONTROLLERS
    if not _was_applied_by_us(live):
        return Ownership.NOBODYS
    # It is kept, or was orphaned, or someone removed its owner reference.
    labels = dig(live, "metadata", "labels", default={})
    if all(labels.get(key, value) == value for key, value in resource.labels.items()):
        return Ownership.OURS
    return Ownership.ANOTHER_RESOURCES


def describe_owner(live: Manifest) -> str:
    if controller := controller_of(live):
        return f"{controller['kind']}/{controller['name']}"
    return "/".join(map(str, owner_of_child(live)))


def may_prune(live: Manifest, resource: Resource) -> bool:
    return (
        dig(controller_of(live), "uid") == resource.uid
        and _was_applied_by_us(live)
        and not marks.is_set(live, names.KEEP)
        and not is_being_deleted(live)
    )
