"""Stands in for the loop's writes: it asks the server for dry runs, and persists nothing."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager

from reconciler.driver import Resource
from reconciler.inputs.resources import in_files
from reconciler.kube.client import Client
from reconciler.kube.dialer import Dialer
from reconciler.kube.errors import DENIED
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Kind, Manifest, ObjectId
from reconciler.manifests.queries import Query
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.plan import volumes
from reconciler.plan.ownership import owner_of_child, resource_as_owner
from reconciler.preview.applied import applied_over

_ALSO_ABOUT_THE_CALLER = {
    "cannot set blockOwnerDeletion": "update on the resource's finalizers subresource",
    "cannot set an ownerRef": "delete on the objects that the resource owns",
    "attempting to grant RBAC permissions": "all that the rendered roles grant",
}


def missing_permission(error: Exception) -> str | None:
    """None for a 403 from admission, which the loop would get too."""
    if not isinstance(error, ApiError) or error.code != 403:
        return None
    denied = DENIED.search(str(error))
    if not denied:
        return next((needed for words, needed in _ALSO_ABOUT_THE_CALLER.items() if words in str(error)), None)
    verb, resource, group, namespace = denied.groups()
    return f"{verb} on {resource}{'.' * bool(group)}{group} in {namespace or 'the cluster'}"


class Listing:
    """The labelled objects of one kind in one namespace."""

    def __init__(self, objects: list[Manifest]) -> None:
        self.by_key = {ObjectId.of(item).key: item for item in objects}
        self.by_owner: dict[object, list[Manifest]] = {}
        for item in objects:
            self.by_owner.setdefault(owner_of_child(item), []).append(item)


class Snapshot:
    """What all resources of one preview share: each kind is listed once for each namespace."""

    def __init__(self, client: Client, catalog: Catalog) -> None:
        self.client, self.catalog = client, catalog
        self.dialer = Dialer(client.transport, direct=client.transport.credentials.in_cluster)
        # Dry runs that were not allowed.
        self.lacking: set[str] = set()
        self._listings: dict[tuple[Kind, str, str], asyncio.Task[Listing | ApiError]] = {}

    def listing(
        self, kind: Kind, namespace: str, selector: str = names.OWNER_KIND
    ) -> "asyncio.Task[Listing | ApiError]":
        async def load() -> Listing | ApiError:
            try:
                return Listing(await self.client.list_all(kind, namespace, selector))
            except ApiError as error:
                return error

        if (kind, namespace, selector) not in self._listings:
            self._listings[kind, namespace, selector] = asyncio.create_task(load())
        return self._listings[kind, namespace, selector]

    async def if_allowed(self, dry_run: Awaitable[Manifest | None]) -> Manifest | None:
        try:
            return await dry_run
        except ApiError as error:
            # A namespace that the same change creates is not there yet.
            if error.code == 404 and str(error).startswith("namespaces "):
                return None
            if not self.excuses(error):
                raise
            return None

    def excuses(self, error: ApiError) -> bool:
        """Notes the permission that a dry run lacked, if that is why it failed."""
        if permission := missing_permission(error):
            self.lacking.add(permission)
        return permission is not None


class DryRunCluster:
    """The cluster as one resource's preview sees it. Each write is a dry run."""

    def __init__(
        self, snapshot: Snapshot, resource: Resource, files: Mapping[ObjectId, Manifest] | None = None
    ) -> None:
        """`files` are the objects that would be applied together with the resource."""
        self._files = files or {}
        self._snapshot, self._resource = snapshot, resource
        self.client, self.catalog = snapshot.client, snapshot.catalog
        self._deleted: set[ObjectId] = set()

    def _listing(self, kind: Kind) -> Listing:
        listing = self._snapshot.listing(kind, self._resource.namespace).result()
        if isinstance(listing, ApiError):
            raise listing
        return listing

    def cached(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        return self._listing(kind).by_key.get((namespace, name))

    def related(self, kind: Kind) -> list[Manifest]:
        return self._listing(kind).by_owner.get(resource_as_owner(self._resource.manifest), [])

    async def labelled(self, kind: Kind, besides: frozenset[Key]) -> list[Manifest]:
        await self._snapshot.listing(kind, self._resource.namespace)
        return [item for item in self.related(kind) if ObjectId.of(item).key not in besides]

    async def read(self, kind: Kind, name: str) -> Manifest | None:
        return next(iter(await self.find(Query(kind, self._resource.namespace, name))), None)

    async def find(self, query: Query) -> list[Manifest]:
        """The files may add an object, change it, or give or withdraw its consent."""
        found = {ObjectId.of(live): live for live in await self.client.find(query)}
        without_consent = query._replace(reader="")
        given = {ObjectId.of(item): item for item in in_files(self._files, without_consent)}
        given |= {id_: self._files[id_] for id_ in found if id_ in self._files}
        for id_, manifest in given.items():
            live = found.get(id_)
            found[id_] = applied_over(live, manifest) if live else manifest
        return [found[id_] for id_ in sorted(found) if query.matches(found[id_])]

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        return await self.client.get(kind, self._resource.namespace if namespace is None else namespace, name)

    async def events(self, seen: Manifest) -> list[Manifest]:
        return await self.client.events_about(seen)

    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest:
        id_ = ObjectId.of(body)
        if seen or id_ in self._deleted:
            return seen or body  # the planner has made its dry run
        created = await self._snapshot.if_allowed(self.client.apply(body, None, dry_run=True))
        if created is None and await self.get(Kind.of(body), id_.name, id_.namespace):
            raise ApiError(409, "it exists")
        return created or body

    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest:
        return seen

    async def resize(self, claim: Manifest, size: str) -> None:
        await self._snapshot.if_allowed(
            self.client.merge_patch(claim, volumes.resize_patch(size), dry_run=True)
        )

    def excuses(self, error: ApiError) -> bool:
        return self._snapshot.excuses(error)

    async def delete(self, seen: Manifest) -> None:
        await self._snapshot.if_allowed(self.client.delete(seen, dry_run=True))
        self._deleted.add(ObjectId.of(seen))

    async def create(self, manifest: Manifest) -> None:
        raise PermissionError("a driver's observe must not write")

    async def patch(self, seen: Manifest, merge: Manifest) -> Manifest:
        raise PermissionError("a driver's observe must not write")

    def dial(self, pod: Manifest, port: int) -> AbstractAsyncContextManager[tuple[str, int]]:
        return self._snapshot.dialer.dial(pod, port)
