"""Spares a resync the render of a resource for which nothing has changed since a pass found it in order."""

from reconciler.loop.reading import Reader
from reconciler.loop.services import Services
from reconciler.loop.triggers import resource_as_owner
from reconciler.manifests.objects import Manifest, ObjectId
from reconciler.packs.pack import Pack


def surroundings(services: Services, pack: Pack, reader: Reader, resource: Manifest) -> int:
    """A hash of all that a pass without a driver looks at, besides the resource itself.

    It comes from the caches and not from their events, so a resync still makes up for a missed trigger.
    """
    key, owner = ObjectId.of(resource).key, resource_as_owner(resource)
    children = (services.children.in_group(kind, owner, key[0] or None) for kind in pack.owns)
    texts = (child.json for of_a_kind in children for child in of_a_kind)
    return hash((pack.digest, *texts, reader.versions_read_by(key)))
