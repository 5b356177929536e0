"""Our finalizer on a resource, and what shows how the resource is being deleted."""

from reconciler.kube.client import Client
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, dig

# The garbage collector's own finalizers, which it removes once it has dealt with the objects.
FOREGROUND, ORPHAN = "foregroundDeletion", "orphan"


def of(resource: Manifest) -> list[str]:
    return list(dig(resource, "metadata", "finalizers", default=()))


def has_ours(resource: Manifest) -> bool:
    return names.FINALIZER in of(resource)


def patch(resource: Manifest, *, is_wanted: bool) -> Manifest:
    others = [name for name in of(resource) if name != names.FINALIZER]
    return {"metadata": {"finalizers": others + [names.FINALIZER] * is_wanted}}


async def is_namespace_being_deleted(client: Client, resource: Manifest) -> bool:
    """Such a namespace refuses a new Event, even in a dry run. Reading it would need another permission."""
    if not (namespace := resource["metadata"].get("namespace")):
        return False
    metadata = {"generateName": "dry-run-", "namespace": namespace}
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": metadata,
        "involvedObject": {"namespace": namespace},
    }
    try:
        await client.create(event, dry_run=True)
    except ApiError as error:
        return error.is_namespace_terminating
    return False
