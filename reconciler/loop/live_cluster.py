"""The cluster as one pass of the loop sees it: reads come from the caches, and writes update them."""

from contextlib import AbstractAsyncContextManager

from reconciler.engine.findings import Obstacle, Reason, StaleRead
from reconciler.engine.stored_status import StoredStatus
from reconciler.loop.services import Services
from reconciler.loop.triggers import intent
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Kind, Manifest, ObjectId, dig
from reconciler.manifests.queries import Query
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.plan import volumes
from reconciler.plan.ownership import resource_as_owner


def _progress(resource: Manifest) -> Manifest:
    """What an earlier leader recorded, such as a phase or a finished Job. A pass writes `rollout` early."""
    return {key: value for key, value in (resource.get("status") or {}).items() if key != "rollout"}


class LiveCluster:
    catalog = Catalog()

    def __init__(self, services: Services, resource: Manifest) -> None:
        self._services, self._resource = services, resource
        self.client, self._cache = services.client, services.children
        self._id = ObjectId.of(resource)
        self._is_new, self._is_confirmed = StoredStatus.of(resource).is_new, False
        self.has_read: set[Query] = set()

    def cached(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        self._cache.require_filled(kind, namespace)
        return self._cache.get(kind, (namespace, name))

    def lacks(self, kind: Kind, key: Key) -> bool:
        return self._cache.entry(kind, key) is None and not self._cache.why_unfilled(kind, key[0])

    def related(self, kind: Kind, besides: frozenset[Key] = frozenset()) -> list[Manifest]:
        namespace = self._id.namespace or None
        self._cache.require_filled(kind, namespace)
        entries = self._cache.in_group(kind, resource_as_owner(self._resource), namespace)
        return [entry.load() for entry in entries if entry.key not in besides]

    async def labelled(self, kind: Kind, besides: frozenset[Key]) -> list[Manifest]:
        """Also of a kind that has left the pack, and so is not watched."""
        if self._cache.watches(kind):
            return self.related(kind, besides)
        return [item for item in await self.list_labelled(kind) if ObjectId.of(item).key not in besides]

    async def list_labelled(self, kind: Kind) -> list[Manifest]:
        """From the API server."""
        selector = names.owner_selector(self._id.group, self._id.kind, self._id.name)
        return await self.client.list_all(kind, self._id.namespace, selector)

    async def read(self, kind: Kind, name: str) -> Manifest | None:
        return next(iter(await self.find(Query(kind, self._id.namespace, name))), None)

    async def find(self, query: Query) -> list[Manifest]:
        self.has_read.add(query)
        return await self._services.reads.find(self._id, query)

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        namespace = self._id.namespace if namespace is None else namespace
        cached = self._cache.get(kind, (namespace, name))
        live = await self.client.get(kind, namespace, name)
        if cached and cached["metadata"]["uid"] != dig(live, "metadata", "uid"):
            self._cache.record_deletion(cached)
        return live and self._recorded(live)

    async def events(self, seen: Manifest) -> list[Manifest]:
        return await self.client.events_about(seen)

    async def confirm(self) -> None:
        """Before a pass's first write. A child's event can overtake the resource's own, and a write
        then would undo a deletion, an orphaning or a pause.
        """
        # The engine holds its own changes back before this, so only a driver's `observe` gets here.
        if marks.is_set(self._resource, names.PAUSED):
            raise Obstacle(Reason.PAUSED.finding("paused, so its driver may not write"))
        if self._is_confirmed:
            return
        seen = self._resource
        current = await self.client.get(Kind.of(seen), self._id.namespace, self._id.name)
        if current is None or intent(current) != intent(seen) or _progress(current) != _progress(seen):
            raise StaleRead
        self._is_confirmed = True

    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest:
        # A resource that has never had a pass has no deletion to undo, and most creates are for those.
        if seen or not self._is_new:
            await self.confirm()
        return self._recorded(await self.client.apply(body, seen))

    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest:
        await self.confirm()
        return self._recorded(await self.client.rewrite(seen, replacement))

    async def create(self, manifest: Manifest) -> None:
        await self.confirm()
        metadata = manifest["metadata"] | ({"namespace": self._id.namespace} if self._id.namespace else {})
        self._recorded(await self.client.create(manifest | {"metadata": metadata}))

    async def patch(self, seen: Manifest, merge: Manifest) -> Manifest:
        await self.confirm()
        return self._recorded(await self.client.merge_patch(seen, merge))

    async def resize(self, claim: Manifest, size: str) -> None:
        await self.patch(claim, volumes.resize_patch(size))

    def excuses(self, error: ApiError) -> bool:
        return False

    async def delete(self, seen: Manifest) -> None:
        await self.confirm()
        await self.client.delete(seen)
        self._cache.record_deletion(seen)

    def dial(self, pod: Manifest, port: int) -> AbstractAsyncContextManager[tuple[str, int]]:
        self.client.transport.require_leadership()
        return self._services.dialer.dial(pod, port)

    def _recorded(self, manifest: Manifest) -> Manifest:
        if dig(manifest, "metadata", "labels", names.OWNER_KIND) is not None:
            self._cache.record(manifest)
        return manifest
