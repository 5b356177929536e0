"""One pass's view of the objects that belong to its resource."""

from contextlib import AbstractAsyncContextManager

from reconciler.driver import Resource
from reconciler.loop.findings import StaleRead
from reconciler.loop.reading import Reader, Target
from reconciler.loop.services import Services
from reconciler.loop.triggers import intent, resource_as_owner
from reconciler.manifests import names
from reconciler.manifests.objects import Key, Kind, Manifest, ObjectId, dig


def _progress(resource: Manifest) -> Manifest:
    """What an earlier leader recorded, such as a phase or a finished Job. A pass writes `rollout` early."""
    return {key: value for key, value in (resource.get("status") or {}).items() if key != "rollout"}


class LiveCluster:
    """Keeps the cache in step with every request. Drivers see it as their Cluster."""

    def __init__(self, services: Services, reader: Reader, resource: Resource) -> None:
        self._services, self._reader = services, reader
        self._client, self._cache = services.client, services.children
        self._resource = resource
        self._is_confirmed = False
        self.has_read: set[Target] = set()

    def cached(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        if error := self._cache.why_unfilled(kind, namespace):
            raise error
        return self._cache.get(kind, (namespace, name))

    def related(self, kind: Kind, besides: frozenset[Key] = frozenset()) -> list[Manifest]:
        namespace = self._resource.namespace or None
        if error := self._cache.why_unfilled(kind, namespace):
            raise error
        entries = self._cache.in_group(kind, resource_as_owner(self._resource.manifest), namespace)
        return [entry.load() for entry in entries if entry.key not in besides]

    async def labelled(self, kind: Kind, besides: frozenset[Key]) -> list[Manifest]:
        """Also of a kind that has left the pack, and so is not watched."""
        if self._cache.watches(kind):
            return self.related(kind, besides)
        selector = ",".join(f"{key}={value}" for key, value in self._resource.labels.items())
        found = await self._client.list_all(kind, self._resource.namespace, selector)
        return [item for item in found if ObjectId.of(item).key not in besides]

    async def read(self, kind: Kind, name: str) -> Manifest | None:
        target = kind, (self._resource.namespace, name)
        self.has_read.add(target)
        self._reader.also_follow((self._resource.namespace, self._resource.name), target)
        return await self._reader.read(*target)

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        namespace = self._resource.namespace if namespace is None else namespace
        cached = self._cache.get(kind, (namespace, name))
        found = await self._client.get(kind, namespace, name)
        if cached and cached["metadata"]["uid"] != dig(found, "metadata", "uid"):
            self._cache.record_deletion(cached)
        return found and self._recorded(found)

    async def events(self, seen: Manifest) -> list[Manifest]:
        return await self._client.events_about(seen)

    async def confirm(self) -> None:
        """Before a pass's first write. A child's event can overtake the resource's own, and a write
        then would undo a deletion, an orphaning or a pause.
        """
        if self._is_confirmed:
            return
        seen = self._resource.manifest
        current = await self._client.get(Kind.of(seen), self._resource.namespace, self._resource.name)
        if current is None or intent(current) != intent(seen) or _progress(current) != _progress(seen):
            raise StaleRead
        self._is_confirmed = True

    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest:
        # A resource that has never had a pass has no deletion to undo, and most creates are for those.
        if seen or self._resource.status.get("observedGeneration", -1) >= 0:
            await self.confirm()
        return self._recorded(await self._client.apply(body, seen))

    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest:
        await self.confirm()
        return self._recorded(await self._client.rewrite(seen, replacement))

    async def create(self, manifest: Manifest) -> None:
        await self.confirm()
        metadata = manifest["metadata"] | (
            {"namespace": self._resource.namespace} if self._resource.namespace else {}
        )
        self._recorded(await self._client.create(manifest | {"metadata": metadata}))

    async def patch(self, seen: Manifest, merge: Manifest) -> Manifest:
        await self.confirm()
        return self._recorded(await self._client.merge_patch(seen, merge))

    async def delete(self, seen: Manifest) -> None:
        await self.confirm()
        await self._client.delete(seen)
        self._cache.record_deletion(seen)

    def dial(self, pod: Manifest, port: int) -> AbstractAsyncContextManager[tuple[str, int]]:
        self._client.transport.require_mandate()
        return self._services.dialer.dial(pod, port)

    def _recorded(self, manifest: Manifest) -> Manifest:
        if dig(manifest, "metadata", "labels", names.OWNER_KIND) is not None:
            self._cache.record(manifest)
        return manifest
