"""The informers of some kinds, with one label selector, over the namespaces that are served."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

from reconciler.kube.client import Client
from reconciler.kube.informer import Informer, Scope, Timing
from reconciler.kube.store import Entry, Key, Store
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest


class Cache:
    def __init__(
        self,
        client: Client,
        namespaces: Sequence[str],
        selector: str,
        timing: Timing,
        group_of: Callable[[Manifest], Hashable],
        *,
        versions_only: bool = False,
    ) -> None:
        """With no namespaces, it covers all."""
        self._client, self._selector, self._timing, self._group_of = client, selector, timing, group_of
        self._versions_only = versions_only
        self._namespaces = list(dict.fromkeys(namespaces)) or [""]
        self._informers: dict[Kind, dict[str, Informer]] = {}
        self._listeners: dict[Kind, list[Callable[[Entry | None, Entry | None], None]]] = {}
        self._availability_listeners: dict[Kind, list[Callable[[], None]]] = {}

    def subscribe(
        self,
        kind: Kind,
        on_change: Callable[[Entry | None, Entry | None], None],
        on_availability: Callable[[], None],
    ) -> None:
        """Call this before `run`. `on_availability` is for a kind that can be listed at last."""
        self._listeners.setdefault(kind, []).append(on_change)
        self._availability_listeners.setdefault(kind, []).append(on_availability)
        if kind not in self._informers:
            self._informers[kind] = {
                namespace: self._informer(kind, namespace) for namespace in self._namespaces
            }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._of(self._informers):
                tasks.create_task(informer.run())

    async def wait_until_tried(self, kinds: Iterable[Kind]) -> None:
        for informer in self._of(kinds):
            await informer.tried.wait()

    def watches(self, kind: Kind) -> bool:
        return kind in self._informers

    def why_unfilled(self, kind: Kind, namespace: str | None = None) -> ApiError | None:
        for informer in self._covering(kind, namespace):
            if not informer.is_filled:
                return informer.error or ApiError(0, f"{informer} has not been listed yet")
        return None

    def get(self, kind: Kind, key: Key) -> Manifest | None:
        entries = (informer.store.get(key) for informer in self._covering(kind, key[0]))
        return next((entry.load() for entry in entries if entry), None)

    def all_keys(self, kind: Kind) -> list[Key]:
        return [key for informer in self._of([kind]) for key in informer.store.all_keys()]

    def in_group(self, kind: Kind, group: Hashable, namespace: str | None) -> list[Entry]:
        stores = (informer.store for informer in self._covering(kind, namespace))
        return list(
            {entry.key: entry for store in stores for entry in store.in_group(group, namespace)}.values()
        )

    async def refresh(self, kind: Kind, key: Key) -> None:
        """Reads one object past the watch. As a list, so that the selector still applies."""
        cached = self.get(kind, key)
        found = await self._client.list_all(kind, key[0], self._selector, name=key[1])
        if found:
            self.record(found[0])
        elif cached and not await self._client.get(kind, *key):
            self.record_deletion(cached)

    def record(self, manifest: Manifest) -> None:
        """Only for an object that the selector matches: no watch would ever update or remove another."""
        for informer in self._covering(Kind.of(manifest), manifest["metadata"].get("namespace")):
            informer.store.record(manifest)

    def record_deletion(self, manifest: Manifest) -> None:
        for informer in self._covering(Kind.of(manifest), manifest["metadata"].get("namespace")):
            informer.store.record_deletion(manifest)

    def _informer(self, kind: Kind, namespace: str) -> Informer:
        store = Store(self._group_of, partial(self._changed, kind))
        on_availability = partial(self._became_available, kind)
        return Informer(
            self._client,
            Scope(kind, namespace, self._selector, self._versions_only),
            store,
            self._timing,
            on_availability,
        )

    def _changed(self, kind: Kind, old: Entry | None, new: Entry | None) -> None:
        for listener in self._listeners[kind]:
            listener(old, new)

    def _became_available(self, kind: Kind) -> None:
        for listener in self._availability_listeners[kind]:
            listener()

    def _of(self, kinds: Iterable[Kind]) -> list[Informer]:
        return [informer for kind in kinds for informer in self._informers[kind].values()]

    def _covering(self, kind: Kind, namespace: str | None) -> list[Informer]:
        informers = self._informers.get(kind, {})
        if not namespace:
            return list(informers.values())
        return [informers[scope] for scope in ("", namespace) if scope in informers]
