"""Whether a resource may write to an object that already exists."""

from reconciler.driver import Resource
from reconciler.engine.findings import Obstacle, Reason, waiting_for_deletion
from reconciler.engine.stored_status import StoredStatus, object_key
from reconciler.kube.client import Client
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, ObjectId, is_being_deleted
from reconciler.plan.ownership import Ownership, describe_owner, owner_of_child, ownership

# The object or its owner may not be watched, so nothing would report that it has gone.
_UNWATCHED_SECONDS = 15


async def may_take(client: Client, live: Manifest, resource: Resource) -> bool:
    whose = ownership(live, resource)
    if whose is Ownership.OURS or not marks.is_set(resource.manifest, names.ADOPT):
        return whose is Ownership.OURS
    return whose is Ownership.NOBODYS or (
        whose is Ownership.ANOTHER_RESOURCES and await _is_let_go(client, live)
    )


async def require_ours(client: Client, live: Manifest, resource: Resource) -> None:
    """Raises Obstacle, or ApiError if the earlier owner cannot be looked up."""
    name, whose = ObjectId.of(live).short, ownership(live, resource)
    if is_being_deleted(live) or whose is Ownership.PREDECESSORS:
        raise Obstacle(waiting_for_deletion(ObjectId.of(live), again_in=2))
    if await may_take(client, live, resource):
        return
    adopt = f"annotate this resource with {names.ADOPT}=true"
    message = f"{name} belongs to {describe_owner(live)}: give this resource another name"
    if whose is Ownership.NOBODYS:
        message = f"{name} exists and is not ours: delete it, or {adopt}"
    elif whose is Ownership.ANOTHER_RESOURCES:
        message += f", or {adopt} to take the object once its owner is deleted or no longer renders it"
    raise Obstacle(Reason.NAME_TAKEN.finding(message, _UNWATCHED_SECONDS))


async def _is_let_go(client: Client, live: Manifest) -> bool:
    """Only if the server says that its owner is gone, or the owner's current status does not list it."""
    kind_label, name_label = owner_of_child(live)
    if not (kind_label and name_label) or names.may_be_shortened(kind_label):
        return False
    kind_name, _, group = kind_label.partition(".")
    if (kind := await client.discovery.kind_called(group, kind_name)) is None:
        return True
    id_ = ObjectId.of(live)
    exact_name = "" if names.may_be_shortened(name_label) else name_label
    owners = await client.list_all(kind, id_.namespace, name=exact_name)
    return not any(
        _may_render(owner, id_) for owner in owners if names.shorten(owner["metadata"]["name"]) == name_label
    )


def _may_render(owner: Manifest, id_: ObjectId) -> bool:
    render = StoredStatus.of(owner).last_good_render
    is_current = render is not None and render.generation == owner["metadata"]["generation"]
    return not (render and is_current) or object_key(id_, owner) in render.objects
