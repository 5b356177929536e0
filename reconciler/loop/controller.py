"""Runs the passes of one pack. It has its own queue and slots, so no other pack can hold it up."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

from reconciler.driver import State
from reconciler.engine.findings import Finding, Reason, StaleRead, crashed, headline
from reconciler.engine.refusals import request_failed
from reconciler.engine.slow_renders import pass_slots
from reconciler.kube.backoff import backoff, jittered
from reconciler.kube.cache import Subscriber
from reconciler.kube.informer import Scope
from reconciler.kube.store import Entry
from reconciler.loop import finalizer
from reconciler.loop.clean_up import CleanUpPass
from reconciler.loop.memory import Memory
from reconciler.loop.queue import Priority, WorkQueue
from reconciler.loop.reading import Watcher
from reconciler.loop.reconcile import Pass, PassSummary
from reconciler.loop.revisions import Revisions
from reconciler.loop.rollout import Limits, Rollout
from reconciler.loop.services import Services
from reconciler.loop.triggers import changes_intent
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Manifest, ObjectId, is_being_deleted
from reconciler.packs.install.permissions import merged, read_needs
from reconciler.packs.pack import Pack

log = logging.getLogger(__name__)

_PASSES = 16
# A driver's pass mostly waits, and waits long for pods that do not answer.
_PASSES_WITH_DRIVER = 64
_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 60
_AT_REST = PassSummary(headline([]))
_KEEPS_CHANGING = Finding(State.WORKING, Reason.STALE_READ, "the resource keeps changing", error=StaleRead())

Staging = tuple[Limits, Revisions]


@dataclass(frozen=True, slots=True)
class Outcome:
    headline: Finding
    # Passes in a row that failed.
    failures: int
    gauges: Mapping[str, float]


# For the log, which says what each line is about.
current_resource: ContextVar[ObjectId | None] = ContextVar("current_resource", default=None)


class Controller:
    def __init__(self, services: Services, pack: Pack, resync: float, staging: Staging | None) -> None:
        self.pack = pack
        self.queue: WorkQueue[Key] = WorkQueue()
        self.outcomes: dict[Key, Outcome] = {}
        # When each pass in flight began.
        self.in_flight: dict[Key, float] = {}
        self.rollout: Rollout | None = None
        self.has_started = False
        self._services, self._resync, self._staging = services, resync, staging
        self._memories: dict[Key, Memory] = {}
        # Those that an event has queued since their last pass began.
        self._woken: set[Key] = set()
        self._earlier_packs: list[Pack] = []
        self._is_stopping = False
        services.resources.subscribe(self, {pack.kind: Subscriber(self._on_resource, self._add_all)})
        self._watch_for([])

    def change_pack(self, pack: Pack) -> None:
        """To another revision, for the same kind and version."""
        before, self.pack = self.pack, pack
        self._watch_for([before, *self._earlier_packs] if self.rollout else [])
        if self.rollout:
            self.rollout.change_pack(pack)
        self._add_all()

    def close(self) -> None:
        for cache in (self._services.resources, self._services.children):
            cache.subscribe(self, {})
        self._services.reads.subscribe(self, None)

    @property
    def has_backlog(self) -> bool:
        return len(self.queue) > _PASSES and not self._is_stopping

    def wake(self, key: Key, priority: Priority = Priority.CHANGE) -> None:
        if self.has_started:
            self._woken.add(key)
            self.queue.add(key, priority)

    async def run(self) -> None:
        """For one term as the leader."""
        await self._services.resources.wait_until_tried([self.pack.kind])
        self.has_started = True
        self._add_all()
        slots = asyncio.Semaphore(_PASSES_WITH_DRIVER if self.pack.driver else _PASSES)
        pass_slots.set(slots)
        try:
            async with asyncio.TaskGroup() as tasks:
                if self._staging:
                    self.rollout = Rollout(
                        self.pack, *self._staging, self._services.resources, self._resync_one
                    )
                    tasks.create_task(self.rollout.run(self._watch_for))
                while True:
                    await slots.acquire()
                    tasks.create_task(self._work(await self.queue.get(), slots))
                    # A pass with nothing to do never yields, and a resync of many would starve the watches.
                    await asyncio.sleep(0)
        finally:
            self.queue.close()
            self.queue, self.has_started, self.rollout = WorkQueue(), False, None
            # Another leader may change anything before the next term.
            self.outcomes.clear()
            for key in list(self._memories):
                self._forget(key)
            self._woken.clear()

    async def finish(self) -> None:
        """Lets the passes and steps in flight end, and starts no more."""
        self._is_stopping = True
        while self.in_flight or self._is_sending_a_step:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    @property
    def _is_sending_a_step(self) -> bool:
        return any(memory.operating and memory.operating.is_sending for memory in self._memories.values())

    def _watch_for(self, earlier_packs: list[Pack]) -> None:
        self._earlier_packs = earlier_packs
        packs, on_child = [self.pack, *earlier_packs], Subscriber(self._on_child, self._add_all)
        self._services.children.subscribe(
            self, {kind: on_child for pack in packs for kind in pack.watched_kinds}
        )
        scopes = {
            Scope(need.kind, namespace, versions_only=True, name=next(iter(need.names), ""))
            for need in merged(need for pack in packs for need in read_needs(pack)).values()
            for namespace in (
                (self._services.namespaces or [""]) if need.namespace is None else [need.namespace]
            )
        }
        self._services.reads.subscribe(self, Watcher(scopes, self._on_read, self._add_all))

    def _on_read(self, reader: ObjectId) -> None:
        if reader.group_kind == self.pack.kind.group_kind:
            self.wake(reader.key)

    def _forget(self, key: Key) -> None:
        if (memory := self._memories.pop(key, None)) and memory.operating:
            memory.operating.close()
        self._services.reads.keep_only(self.pack.kind.object_id(*key), ())

    def _resync_one(self, key: Key) -> None:
        if self.has_started:
            self.queue.add(key, Priority.RESYNC)

    def _add_all(self) -> None:
        for key in self._services.resources.all_keys(self.pack.kind):
            self._resync_one(key)

    def _on_resource(self, old: Entry | None, new: Entry | None) -> None:
        # A status write must not trigger a pass: a failing one would escape its backoff.
        if (entry := new or old) and changes_intent(old, new):
            self.wake(entry.key)
            memory = self._memories.get(entry.key)
            if memory and memory.uid == entry.uid and self.pack.needs_finalizers:
                resource = entry.load()
                memory.is_orphaned |= is_being_deleted(resource) and finalizer.ORPHAN in finalizer.of(
                    resource
                )

    def _on_child(self, old: Entry | None, new: Entry | None) -> None:
        if not self.has_started:
            return
        for child in filter(None, (old, new)):
            namespace = child.key[0] if self.pack.is_namespaced else ""
            for owner in self._services.resources.in_group(self.pack.kind, child.group, namespace):
                # An owner that only lacks its first status waits until the others have their objects.
                may_wait = (memory := self._memories.get(owner.key)) and new and memory.has_deferred_status
                self.wake(owner.key, Priority.RESYNC if may_wait else Priority.CHANGE)
                if memory and memory.early_repair and not new:
                    memory.early_repair.on_deletion()

    async def _work(self, key: Key, slots: asyncio.Semaphore) -> None:
        self.in_flight[key] = time.monotonic()
        current_resource.set(self.pack.kind.object_id(*key))
        try:
            if not self._is_stopping:
                await self._serve(key)
            if self.rollout:
                self.rollout.after_pass(key)
        finally:
            del self.in_flight[key]
            self.queue.done(key)
            slots.release()

    async def _serve(self, key: Key) -> None:
        entry, is_woken = self._services.resources.entry(self.pack.kind, key), key in self._woken
        self._woken.discard(key)
        surroundings = self._surroundings(entry) if entry else 0
        if entry and not is_woken and self._is_at_rest(entry, surroundings):
            summary = _AT_REST
        elif (live := entry and entry.load()) and (not is_being_deleted(live) or finalizer.has_ours(live)):
            summary = await self._pass(key, live, surroundings)
        else:
            self.outcomes.pop(key, None)
            self._forget(key)
            return
        self._services.metrics.count_pass(self.pack, summary.findings, time.monotonic() - self.in_flight[key])
        self._schedule(key, summary)

    def _is_at_rest(self, entry: Entry, surroundings: int) -> bool:
        """It does not parse the resource, which would be much of a resync's work."""
        memory = self._memories.get(entry.key)
        if memory is None or time.time() >= memory.window_changes_at:
            return False
        return memory.at_rest_with == (str(entry.version), surroundings)

    async def _pass(self, key: Key, live: Manifest, surroundings: int) -> PassSummary:
        uid = live["metadata"]["uid"]
        if key in self._memories and self._memories[key].uid != uid:
            self._forget(key)
        if key not in self._memories:
            self._memories[key] = Memory(uid)
        memory, kind_of_pass = self._memories[key], CleanUpPass if is_being_deleted(live) else Pass
        memory.at_rest_with, memory.window_changes_at = None, math.inf
        try:
            one_pass = kind_of_pass(self._services, self.pack, live, memory, partial(self.wake, key))
            summary = await one_pass.run(self.rollout, others_wait=self.has_backlog)
        except (StaleRead, ApiError) as error:
            finding = await self._recover(key, error)
            return PassSummary(finding, [finding])
        except Exception as error:  # whatever one resource provokes, the others go on
            log.exception("%s: the pass failed", ObjectId.of(live))
            return PassSummary(crashed("the pass", error), [crashed("the pass", error)])
        if summary.version_at_rest:
            memory.at_rest_with = summary.version_at_rest, surroundings
        return summary

    def _surroundings(self, resource: Entry) -> int:
        """A hash of all that a pass without a driver looks at, besides the resource itself.

        It comes from the caches and not from their events, so a resync still makes up for a missed trigger.
        """
        id_ = self.pack.kind.object_id(*resource.key)
        children = (
            self._services.children.in_group(kind, resource.group, id_.namespace or None)
            for kind in self.pack.watched_kinds
        )
        texts = (child.json for of_a_kind in children for child in of_a_kind)
        return hash((self.pack.digest, *texts, self._services.reads.changes_seen_by(id_)))

    async def _recover(self, key: Key, error: StaleRead | ApiError) -> Finding:
        if isinstance(error, StaleRead) or error.code in (404, 409):
            try:
                await self._services.resources.refresh(self.pack.kind, key)
                return _KEEPS_CHANGING
            except ApiError as refresh_error:
                error = refresh_error
        remedy = " (apply the output of reconciler crd)" * ("field not declared in schema" in str(error))
        finding = request_failed(f"cannot write the status{remedy}", error)
        if key not in self.outcomes or self.outcomes[key].headline.message != finding.message:
            log.warning("%s: %s", self.pack.kind.object_id(*key), finding.message)
        return finding

    def _schedule(self, key: Key, summary: PassSummary) -> None:
        failed = [finding for finding in summary.findings if finding.error]
        before = self.outcomes.get(key, Outcome(summary.headline, 0, {}))
        failures = before.failures + 1 if failed else 0
        # A pass that stopped early has no gauges, and leaves the last ones standing.
        gauges = before.gauges if summary.gauges is None else summary.gauges
        # Without its exception, whose traceback would keep the whole pass in memory.
        self.outcomes[key] = Outcome(replace(summary.headline, error=None), failures, gauges)
        delays = [item.again_in for item in summary.findings if item.again_in is not None and not item.error]
        delays.append(
            backoff(failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS) if failed else self._resync
        )
        retry_after = max((finding.again_in or 0 for finding in failed), default=0)
        delay = jittered(max(retry_after, min(delays)))
        until_window = max(retry_after, self._memories[key].window_changes_at - time.time())
        is_urgent = not delay or until_window < delay
        self.queue.add_after(key, min(delay, until_window), Priority.CHANGE if is_urgent else Priority.RESYNC)
