"""Runs the passes of one pack. It has its own queue and slots, so no other pack can hold it up."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial

from reconciler.driver import State
from reconciler.kube.backoff import backoff, jittered
from reconciler.kube.store import Entry, Key
from reconciler.loop.findings import Finding, Superseded, failure, headline
from reconciler.loop.memory import Memory
from reconciler.loop.queue import Priority, WorkQueue
from reconciler.loop.reading import Reader
from reconciler.loop.reconcile import Pass
from reconciler.loop.slots import held_slot
from reconciler.loop.workspace import Services, intent
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import ObjectId, is_being_deleted
from reconciler.packs.pack import Pack

log = logging.getLogger(__name__)

_PASSES = 16
# A driver's pass mostly waits, and waits long for pods that do not answer.
_PASSES_WITH_DRIVER = 64
_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Outcome:
    headline: Finding
    # Passes in a row that failed.
    failures: int


class Controller:
    def __init__(self, services: Services, pack: Pack, resync: float) -> None:
        self.pack = pack
        self.queue: WorkQueue[Key] = WorkQueue()
        self.outcomes: dict[Key, Outcome] = {}
        self.has_started = False
        self._services, self._resync = services, resync
        self._memories: dict[Key, Memory] = {}
        self._child_kinds = list(dict.fromkeys(pack.owns + pack.observes))
        self._is_stopping = False
        services.resources.subscribe(pack.kind, self._on_resource, self._add_all)
        for kind in self._child_kinds:
            services.children.subscribe(kind, self._on_child, self._add_all)
        self._reader = Reader(services.client, services.readable, self.queue.add)
        for kind in pack.read_kinds:
            services.readable.subscribe(kind, partial(self._reader.on_change, kind), self._add_all)

    async def run(self) -> None:
        await self._services.resources.wait_until_tried([self.pack.kind])
        await self._services.children.wait_until_tried(self._child_kinds)
        await self._services.readable.wait_until_tried(self.pack.read_kinds)
        self.has_started = True
        slots = asyncio.Semaphore(_PASSES_WITH_DRIVER if self.pack.driver else _PASSES)
        held_slot.set(slots)
        async with asyncio.TaskGroup() as passes:
            while True:
                await slots.acquire()
                passes.create_task(self._work(await self.queue.get(), slots))
                # A pass with nothing to do never yields, and a resync of many would starve the watches.
                await asyncio.sleep(0)

    async def finish(self) -> None:
        """Lets the passes in flight end, and starts no more."""
        self._is_stopping = True
        while self.has_started and not self.queue.is_idle:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _add_all(self) -> None:
        for key in self._services.resources.all_keys(self.pack.kind):
            self.queue.add(key, Priority.RESYNC)

    def _on_resource(self, old: Entry | None, new: Entry | None) -> None:
        # A status write must not trigger a pass: a failing one would escape its backoff.
        if old and new and intent(old.load()) == intent(new.load()):
            return
        if entry := new or old:
            self.queue.add(entry.key, Priority.CHANGE if self.has_started else Priority.RESYNC)

    def _on_child(self, old: Entry | None, new: Entry | None) -> None:
        if not self.has_started:
            return
        for child in filter(None, (old, new)):
            namespace = child.key[0] if self.pack.is_namespaced else ""
            for owner in self._services.resources.in_group(self.pack.kind, child.group, namespace):
                self.queue.add(owner.key)

    async def _work(self, key: Key, slots: asyncio.Semaphore) -> None:
        try:
            if not self._is_stopping:
                await self._serve(key)
        finally:
            self.queue.done(key)
            slots.release()

    async def _serve(self, key: Key) -> None:
        live = self._services.resources.get(self.pack.kind, key)
        if live is None or is_being_deleted(live):
            self._memories.pop(key, None)
            self.outcomes.pop(key, None)
            self._reader.follow(key, ())
            return
        if key not in self._memories or self._memories[key].uid != live["metadata"]["uid"]:
            self._memories[key] = Memory(live["metadata"]["uid"])
        try:
            findings = await Pass(self._services, self.pack, self._reader, live, self._memories[key]).run()
        except (Superseded, ApiError) as error:
            findings = [await self._recover(key, error)]
        except Exception:  # whatever one resource provokes, the others go on
            log.exception("%s: the pass failed", ObjectId.of(live))
            findings = [
                Finding(State.WORKING, "InternalError", "the pass failed: see the log", is_failure=True)
            ]
        self._schedule(key, findings)

    async def _recover(self, key: Key, error: Superseded | ApiError) -> Finding:
        resources = self._services.resources
        if isinstance(error, Superseded) or error.code in (404, 409):
            try:
                await resources.refresh(self.pack.kind, key)
                return Finding(State.WORKING, "Superseded", "the resource keeps changing", is_failure=True)
            except ApiError as refresh_error:
                error = refresh_error
        found = failure("cannot write the status", error)
        if key not in self.outcomes or self.outcomes[key].headline.message != found.message:
            log.warning("%s: %s", ObjectId(self.pack.kind.group, self.pack.kind.name, *key), found.message)
        return found

    def _schedule(self, key: Key, findings: list[Finding]) -> None:
        failed = [finding for finding in findings if finding.is_failure]
        failures = (self.outcomes[key].failures if key in self.outcomes else 0) + 1 if failed else 0
        self.outcomes[key] = Outcome(headline(findings), failures)
        delays = [found.again_in for found in findings if found.again_in is not None and not found.is_failure]
        delays.append(
            backoff(failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS) if failed else self._resync
        )
        retry_after = max((finding.again_in or 0 for finding in failed), default=0)
        delay = max(retry_after, min(delays))
        self.queue.add_after(key, jittered(delay), Priority.RESYNC if delay else Priority.CHANGE)
