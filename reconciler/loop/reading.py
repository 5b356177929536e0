"""The objects that resources read. Only their versions are watched, so unrelated contents take no memory."""

from collections.abc import Callable, Iterable

from reconciler.kube.cache import Cache
from reconciler.kube.client import Client
from reconciler.kube.store import Entry, as_number
from reconciler.manifests.objects import Key, Kind, Manifest, dig

Target = tuple[Kind, Key]


class ReadCache:
    """Holds the objects that some resource reads, for one pack."""

    def __init__(self, client: Client, versions: Cache, wake: Callable[[Key], None]) -> None:
        self._client, self._versions, self._wake = client, versions, wake
        self._targets: dict[Key, set[Target]] = {}
        self._readers: dict[Target, set[Key]] = {}
        self._contents: dict[Target, Manifest] = {}

    def on_change(self, kind: Kind, old: Entry | None, new: Entry | None) -> None:
        if entry := new or old:
            for reader in self._readers.get((kind, entry.key), ()):
                self._wake(reader)

    def follow(self, resource: Key, targets: Iterable[Target]) -> None:
        """Replaces the set of objects whose changes trigger a pass over the resource."""
        now, before = set(targets), self._targets.pop(resource, set())
        for target in now:
            self._readers.setdefault(target, set()).add(resource)
        for target in before - now:
            self._readers[target].discard(resource)
            if not self._readers[target]:
                del self._readers[target]
                self._contents.pop(target, None)
        if now:
            self._targets[resource] = now

    def also_follow(self, resource: Key, target: Target) -> None:
        self._targets.setdefault(resource, set()).add(target)
        self._readers.setdefault(target, set()).add(resource)

    def contents_read_by(self, resource: Key) -> list[Manifest]:
        return [
            self._contents[target] for target in self._targets.get(resource, ()) if target in self._contents
        ]

    def versions_read_by(self, resource: Key) -> frozenset[tuple[Target, str | None]]:
        return frozenset(
            (target, dig(self._versions.get(*target), "metadata", "resourceVersion"))
            for target in self._targets.get(resource, ())
        )

    async def read(self, kind: Kind, key: Key) -> Manifest | None:
        if error := self._versions.why_unfilled(kind, key[0]):
            raise error
        watched, held = self._versions.get(kind, key), self._contents.get((kind, key))
        if watched is None:
            return None
        if held and _is_current(held["metadata"]["resourceVersion"], watched["metadata"]["resourceVersion"]):
            return held
        if live := await self._client.get(kind, *key):
            self._contents[kind, key] = live
        return live


def _is_current(held: str, watched: str) -> bool:
    return held == watched or as_number(held) > as_number(watched) > 0
