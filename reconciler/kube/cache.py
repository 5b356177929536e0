"""The informers of some kinds, with one label selector, over the namespaces that are served."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from reconciler.kube.client import Client
from reconciler.kube.informer import Informer, Scope, Timing
from reconciler.kube.store import Entry, Listener, Store
from reconciler.manifests import selectors
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Kind, Manifest


class Subscriber(NamedTuple):
    on_change: Listener
    # Called when a kind whose first list failed has been listed.
    on_availability: Callable[[], None]


class Cache:
    def __init__(
        self,
        client: Client,
        namespaces: Sequence[str],
        selector: str,
        timing: Timing,
        group_of: Callable[[Manifest], Hashable],
    ) -> None:
        """An empty `namespaces` means all namespaces."""
        self._client, self._selector, self._timing, self._group_of = client, selector, timing, group_of
        self._namespaces = list(dict.fromkeys(namespaces)) or [""]
        self._informers: dict[Kind, dict[str, Informer[Store]]] = {}
        self._subscribers: dict[Kind, dict[Hashable, Subscriber]] = {}
        self._group: asyncio.TaskGroup | None = None
        self._tasks: dict[Informer[Store], asyncio.Task[None]] = {}

    def subscribe(self, who: Hashable, subscribers: Mapping[Kind, Subscriber]) -> None:
        """Replaces what `who` had subscribed to. A kind is watched while anyone subscribes to it."""
        for kind, subscriber in subscribers.items():
            self._subscribers.setdefault(kind, {})[who] = subscriber
            if kind not in self._informers:
                self._informers[kind] = {space: self._informer(kind, space) for space in self._namespaces}
                self._start([kind])
        for kind in self._subscribers.keys() - subscribers.keys():
            self._subscribers[kind].pop(who, None)
            if not self._subscribers[kind]:
                self._stop(kind)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            self._start(self._informers)
            await asyncio.Event().wait()

    def _start(self, kinds: Iterable[Kind]) -> None:
        if self._group:
            self._tasks |= {informer: self._group.create_task(informer.run()) for informer in self._of(kinds)}

    def _stop(self, kind: Kind) -> None:
        del self._subscribers[kind]
        for informer in self._informers.pop(kind).values():
            informer.tried.set()
            if task := self._tasks.pop(informer, None):
                task.cancel()

    async def wait_until_tried(self, kinds: Iterable[Kind]) -> None:
        for informer in self._of(kinds):
            await informer.tried.wait()

    @property
    def is_warm(self) -> bool:
        return all(informer.is_answered for informer in self._of(self._informers))

    def covers(self, manifest: Manifest) -> bool:
        metadata = manifest["metadata"]
        return (
            self._namespaces == [""] or metadata.get("namespace") in self._namespaces
        ) and selectors.matches(self._selector, metadata.get("labels") or {})

    async def list_now(self, kind: Kind) -> list[Manifest]:
        """Lists from the API server, bypassing the cache, which may lag."""
        return [
            item
            for namespace in self._namespaces
            for item in await self._client.list_all(kind, namespace, self._selector)
        ]

    def watches(self, kind: Kind) -> bool:
        return kind in self._informers

    def why_unfilled(self, kind: Kind, namespace: str | None = None) -> ApiError | None:
        """The error that keeps the kind's cache from being synced, or None if it is synced."""
        if not self.watches(kind):
            return ApiError(0, f"{kind} is not watched")
        for informer in self._covering(kind, namespace):
            if not informer.is_filled:
                return informer.error or ApiError(0, f"{informer} has not been listed yet")
        return None

    def require_filled(self, kind: Kind, namespace: str | None = None) -> None:
        if error := self.why_unfilled(kind, namespace):
            raise error.anew()

    def get(self, kind: Kind, key: Key) -> Manifest | None:
        entry = self.entry(kind, key)
        return entry.load() if entry else None

    def entry(self, kind: Kind, key: Key) -> Entry | None:
        for informer in self._covering(kind, key[0]):
            if entry := informer.store.get(key):
                return entry
        return None

    def all_keys(self, kind: Kind) -> list[Key]:
        return [key for informer in self._of([kind]) for key in informer.store.all_keys()]

    def in_group(self, kind: Kind, group: Hashable, namespace: str | None) -> list[Entry]:
        informers = self._covering(kind, namespace)
        if len(informers) == 1:
            return list(informers[0].store.in_group(group, namespace))
        stores = (informer.store for informer in informers)
        return list(
            {entry.key: entry for store in stores for entry in store.in_group(group, namespace)}.values()
        )

    async def refresh(self, kind: Kind, key: Key) -> None:
        """Rereads one object from the API server. It uses a list, so that the selector applies."""
        cached = self.get(kind, key)
        listed = await self._client.list_all(kind, key[0], self._selector, name=key[1])
        if listed:
            self.record(listed[0])
        elif cached and not await self._client.get(kind, *key):
            self.record_deletion(cached)

    def record(self, manifest: Manifest) -> None:
        """Caches a write's result. It must match the selector, or no watch would ever update it."""
        for informer in self._covering(Kind.of(manifest), manifest["metadata"].get("namespace")):
            informer.store.record(manifest)

    def record_deletion(self, manifest: Manifest) -> None:
        for informer in self._covering(Kind.of(manifest), manifest["metadata"].get("namespace")):
            informer.store.record_deletion(manifest)

    def _informer(self, kind: Kind, namespace: str) -> Informer[Store]:
        store = Store(self._group_of, partial(self._changed, kind))
        on_availability = partial(self._became_available, kind)
        return Informer(
            self._client,
            Scope(kind, namespace, self._selector),
            store,
            self._timing,
            on_availability,
        )

    def _changed(self, kind: Kind, old: Entry | None, new: Entry | None) -> None:
        for subscriber in self._subscribers[kind].values():
            subscriber.on_change(old, new)

    def _became_available(self, kind: Kind) -> None:
        for subscriber in self._subscribers[kind].values():
            subscriber.on_availability()

    def _of(self, kinds: Iterable[Kind]) -> list[Informer[Store]]:
        return [informer for kind in kinds for informer in self._informers.get(kind, {}).values()]

    def _covering(self, kind: Kind, namespace: str | None) -> list[Informer[Store]]:
        informers = self._informers.get(kind, {})
        if not namespace:
            return list(informers.values())
        return [informers[scope] for scope in ("", namespace) if scope in informers]
