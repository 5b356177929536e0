"""The objects that resources read. Watches say when to fetch one again; other objects take no memory."""

import asyncio
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.kube.client import Client
from reconciler.kube.informer import Informer, Scope, Timing
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.queries import Query

# A kind, a namespace and a name. Selectors are filed under the empty name.
_Address = tuple[Kind, str, str]


class Watcher(NamedTuple):
    scopes: Collection[Scope]
    # Called with a resource when something that it reads has changed.
    wake: Callable[[ObjectId], None]
    # Called when a watch whose first list failed has been listed.
    on_availability: Callable[[], None]


@dataclass(slots=True)
class _Answer:
    readers: set[ObjectId] = field(default_factory=set)
    objects: list[Manifest] = field(default_factory=list)
    # Counts the changes that the watches have reported, and that count when `objects` were fetched.
    changes: int = 0
    fetched_at: int = -1

    @property
    def versions(self) -> dict[str, str]:
        return _versions(self.objects)


class ReadCache:
    def __init__(self, client: Client, timing: Timing) -> None:
        self._client, self._timing = client, timing
        self._watchers: dict[Hashable, Watcher] = {}
        self._informers: dict[Scope, Informer[_Changes]] = {}
        self._tasks: dict[Scope, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None
        self._answers: dict[_Address, dict[Query, _Answer]] = {}
        self._queries: dict[ObjectId, set[Query]] = {}

    def subscribe(self, who: Hashable, watcher: Watcher | None) -> None:
        """Replaces what `who` had subscribed to. A scope is watched while anyone subscribes to it."""
        self._watchers.pop(who, None)
        self._watchers |= {who: watcher} if watcher else {}
        wanted = {scope for watcher in self._watchers.values() for scope in watcher.scopes}
        for scope in self._informers.keys() - wanted:
            self._informers.pop(scope).tried.set()
            if task := self._tasks.pop(scope, None):
                task.cancel()
        for scope in wanted - self._informers.keys():
            self._informers[scope] = Informer(
                self._client, scope, _Changes(self, scope), self._timing, self._became_available
            )
        self._start()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            self._start()
            await asyncio.Event().wait()

    @property
    def is_warm(self) -> bool:
        return all(informer.is_answered for informer in self._informers.values())

    async def find(self, reader: ObjectId, query: Query) -> list[Manifest]:
        """From then on, a change to the answer wakes the reader. Raises ApiError or InputError."""
        await self._require_watched(reader, query)
        self._queries.setdefault(reader, set()).add(query)
        answer = self._answers.setdefault(_address(query), {}).setdefault(query, _Answer())
        answer.readers.add(reader)
        if answer.fetched_at != answer.changes:
            # A change during the request leaves the answer out of date, and wakes its readers again.
            changes = answer.changes
            objects = await self._client.find(query)
            if changes > answer.fetched_at:
                answer.objects, answer.fetched_at = objects, changes
        return answer.objects

    def keep_only(self, reader: ObjectId, queries: Collection[Query]) -> None:
        for query in self._queries.get(reader, set()).difference(queries):
            self._queries[reader].remove(query)
            answers = self._answers[_address(query)]
            answers[query].readers.remove(reader)
            if not answers[query].readers:
                del answers[query]
            if not answers:
                del self._answers[_address(query)]
        if not self._queries.get(reader):
            self._queries.pop(reader, None)

    def contents_read_by(self, reader: ObjectId) -> list[Manifest]:
        return [manifest for _, answer in self._answers_of(reader) for manifest in answer.objects]

    def changes_seen_by(self, reader: ObjectId) -> frozenset[tuple[Query, int]]:
        return frozenset((query, answer.changes) for query, answer in self._answers_of(reader))

    def asking_about(self, kind: Kind, seen: Manifest) -> list[tuple[Query, _Answer]]:
        """The queries that may match an object, by its kind, namespace and name."""
        namespace = seen["metadata"].get("namespace") or ""
        addresses = ((kind, namespace, name) for name in ("", seen["metadata"]["name"]))
        return [pair for address in addresses for pair in self._answers.get(address, {}).items()]

    def within(self, scope: Scope) -> list[tuple[Query, _Answer]]:
        pairs = (pair for answers in self._answers.values() for pair in answers.items())
        return [(query, answer) for query, answer in pairs if _covers(scope, query)]

    def outdate(self, answer: _Answer) -> None:
        answer.changes += 1
        for reader in answer.readers:
            for watcher in self._watchers.values():
                watcher.wake(reader)

    def _answers_of(self, reader: ObjectId) -> list[tuple[Query, _Answer]]:
        return [(query, self._answers[_address(query)][query]) for query in self._queries.get(reader, ())]

    async def _require_watched(self, reader: ObjectId, query: Query) -> None:
        """An answer that no watch keeps current would go stale in silence."""
        covering = [informer for scope, informer in self._informers.items() if _covers(scope, query)]
        for informer in covering:
            await informer.tried.wait()
            if informer.is_filled:
                return
        where = f" in {query.namespace}: serve that namespace too, with --namespace" * bool(query.namespace)
        message = f"{query.kind} is not watched{where}"
        if not covering and query.namespace not in ("", reader.namespace):
            # The spec chose that namespace, so the objects are healed from the last good one meanwhile.
            raise InputError(Problem(message))
        raise next((informer.error.anew() for informer in covering if informer.error), ApiError(0, message))

    def _start(self) -> None:
        for scope in self._informers.keys() - self._tasks.keys():
            if self._group:
                self._tasks[scope] = self._group.create_task(self._informers[scope].run())

    def _became_available(self) -> None:
        for watcher in self._watchers.values():
            watcher.on_availability()


class _Changes:
    """Takes an informer's lists and events in place of a store, and keeps none of them."""

    def __init__(self, cache: ReadCache, scope: Scope) -> None:
        self._cache, self._scope = cache, scope
        self._listed: dict[Query, list[Manifest]] = {}

    def begin_list(self) -> None:
        self._listed = {}

    def add_page(self, items: Iterable[Manifest]) -> None:
        for item in items:
            for query, _ in self._cache.asking_about(self._scope.kind, item):
                if query.matches(item):
                    self._listed.setdefault(query, []).append(item)

    def finish_list(self, version: str) -> None:
        """Makes up for the events that a watch has missed."""
        listed, self._listed = self._listed, {}
        for query, answer in self._cache.within(self._scope):
            if answer.fetched_at != answer.changes or _versions(listed.get(query, ())) != answer.versions:
                self._cache.outdate(answer)

    def on_event(self, type_: str, manifest: Manifest) -> None:
        if type_ == "BOOKMARK":
            return
        name, version = manifest["metadata"]["name"], manifest["metadata"]["resourceVersion"]
        for query, answer in self._cache.asking_about(self._scope.kind, manifest):
            now = version if type_ != "DELETED" and query.matches(manifest) else None
            # While a request is under way, its answer may be from before this event.
            if answer.fetched_at != answer.changes or answer.versions.get(name) != now:
                self._cache.outdate(answer)


def _address(query: Query) -> _Address:
    return query.kind, query.namespace, query.name


def _covers(scope: Scope, query: Query) -> bool:
    return (
        scope.kind == query.kind
        and scope.namespace in ("", query.namespace)
        and scope.name in ("", query.name)
    )


def _versions(objects: Iterable[Manifest]) -> dict[str, str]:
    return {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in objects}
