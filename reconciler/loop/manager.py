"""Keeps the caches warm, and a controller for each pack. The controllers run only during `lead`."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from reconciler.driver import State
from reconciler.engine.steps.caller import Caller
from reconciler.kube.cache import Cache
from reconciler.kube.client import Client
from reconciler.kube.dialer import Dialer
from reconciler.kube.informer import Timing
from reconciler.loop.controller import Controller, Outcome
from reconciler.loop.events import Recorder
from reconciler.loop.metrics import Metrics
from reconciler.loop.reading import ReadCache
from reconciler.loop.revisions import Installation, Revisions
from reconciler.loop.rollout import Limits
from reconciler.loop.services import Services
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Kind, ObjectId
from reconciler.packs.pack import Pack
from reconciler.packs.settings import Settings
from reconciler.plan.ownership import owner_of_child, resource_as_owner

log = logging.getLogger(__name__)

# Less than the 30 s that the kubelet gives a pod by default.
_SHUTDOWN_SECONDS = 20
_FAILURES_BEFORE_GIVING_UP = 6
DEFAULT_INSTALLATION = Installation("default", names.FIELD_MANAGER)


@dataclass(frozen=True)
class Options:
    resync: float
    timing: Timing
    namespaces: Sequence[str]
    selector: str
    dial_directly: bool
    settings: Settings
    installation: Installation = DEFAULT_INSTALLATION
    # Limits on a pack's rollout. With None, all resources take a changed pack at once.
    limits: Limits | None = None
    # As HOST:PORT, where probes and steps may call URLs.
    allowed_hosts: frozenset[str] = frozenset()


class Manager:
    def __init__(self, client: Client, options: Options) -> None:
        dialer = Dialer(client.transport, direct=options.dial_directly)
        self.services = Services(
            client=client,
            resources=Cache(client, options.namespaces, options.selector, options.timing, resource_as_owner),
            children=Cache(client, options.namespaces, names.OWNER_KIND, options.timing, owner_of_child),
            reads=ReadCache(client, options.timing),
            namespaces=options.namespaces,
            dialer=dialer,
            caller=Caller(client, dialer, options.allowed_hosts),
            recorder=Recorder(client, lambda: any(item.has_backlog for item in self.controllers.values())),
            settings=options.settings,
            metrics=Metrics(),
        )
        self.controllers: dict[Kind, Controller] = {}
        self.revisions = Revisions(client, options.installation, options.timing) if options.limits else None
        self._options = options
        self._caches: list[Cache | ReadCache] = [
            self.services.resources,
            self.services.children,
            self.services.reads,
        ]
        self._caches += [self.revisions.cache] if self.revisions else []
        self._term: asyncio.TaskGroup | None = None
        self._running: dict[Kind, asyncio.Task[None]] = {}

    @property
    def packs(self) -> list[Pack]:
        return [controller.pack for controller in self.controllers.values()]

    @property
    def is_warm(self) -> bool:
        return all(cache.is_warm for cache in self._caches)

    def serve(self, packs: Sequence[Pack]) -> None:
        """Starts, updates and stops controllers, so that exactly these packs are served."""
        for kind in self.controllers.keys() - {pack.kind for pack in packs}:
            if all(kind.group_kind != pack.kind.group_kind for pack in packs):
                log.warning("no longer serving %s: its resources keep running, but are not reconciled", kind)
            self.controllers.pop(kind).close()
            if task := self._running.pop(kind, None):
                task.cancel()
        self.services.metrics.label_packs(packs)
        limits = self._options.limits
        staging = (limits, self.revisions) if limits and self.revisions else None
        for pack in packs:
            if pack.kind not in self.controllers:
                self.controllers[pack.kind] = Controller(self.services, pack, self._options.resync, staging)
            elif self.controllers[pack.kind].pack.digest != pack.digest:
                self.controllers[pack.kind].change_pack(pack)
            else:
                continue
            log.info("serving %s from %s, digest %s", pack.kind.name, pack.origin, pack.digest)
        self._start_controllers()

    def wake(self, kind: Kind, key: Key) -> None:
        if controller := self.controllers.get(kind):
            controller.wake(key)

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as group:
            for cache in self._caches:
                group.create_task(cache.run())

    async def lead(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._term:
                self._start_controllers()
                try:
                    await self.services.recorder.run()
                finally:
                    self._term = None
        finally:
            self._running.clear()

    def _start_controllers(self) -> None:
        if self._term:
            for kind in self.controllers.keys() - self._running.keys():
                self._running[kind] = self._term.create_task(self.controllers[kind].run())

    async def finish(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                await asyncio.gather(*(controller.finish() for controller in self.controllers.values()))
                await self.services.recorder.flush()

    async def until_settled(self) -> None:
        """Waits until no resource has a step left to take. Waiting for pods is not a step."""
        while not all(map(_is_settled, self.controllers.values())):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def outcomes(self) -> dict[ObjectId, Outcome]:
        return {
            controller.pack.kind.object_id(*key): outcome
            for controller in self.controllers.values()
            for key, outcome in controller.outcomes.items()
        }

    def unlisted_packs(self) -> list[tuple[Pack, ApiError]]:
        """The packs whose resources could not be listed, each with the error."""
        return [
            (pack, why) for pack in self.packs if (why := self.services.resources.why_unfilled(pack.kind))
        ]


def _is_settled(controller: Controller) -> bool:
    return (
        controller.has_started
        and controller.queue.is_idle
        and all(
            outcome.headline.state is not State.WORKING or outcome.failures >= _FAILURES_BEFORE_GIVING_UP
            for outcome in controller.outcomes.values()
        )
    )
