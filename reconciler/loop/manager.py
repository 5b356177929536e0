"""Starts the caches and a controller for each pack, and stops them again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from reconciler.driver import State
from reconciler.kube.cache import Cache
from reconciler.kube.client import Client
from reconciler.kube.dialer import Dialer
from reconciler.kube.informer import Timing
from reconciler.loop.controller import Controller, Outcome
from reconciler.loop.events import Recorder
from reconciler.loop.workspace import Services, owner_of_child, resource_as_owner
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import ObjectId
from reconciler.packs.pack import Pack
from reconciler.packs.settings import Settings

log = logging.getLogger(__name__)

# Less than the 30 s that the kubelet gives a pod by default.
_SHUTDOWN_SECONDS = 20
_FAILURES_BEFORE_GIVING_UP = 6


@dataclass(frozen=True)
class Options:
    resync: float
    timing: Timing
    namespaces: Sequence[str]
    selector: str
    dial_directly: bool
    settings: Settings


class Manager:
    def __init__(self, client: Client, packs: Sequence[Pack], options: Options) -> None:
        self._services = Services(
            client=client,
            resources=Cache(client, options.namespaces, options.selector, options.timing, resource_as_owner),
            children=Cache(client, options.namespaces, names.OWNER_KIND, options.timing, owner_of_child),
            readable=Cache(
                client, options.namespaces, "", options.timing, lambda _: None, versions_only=True
            ),
            dialer=Dialer(client.transport, direct=options.dial_directly),
            recorder=Recorder(client),
            settings=options.settings,
        )
        self._controllers = [Controller(self._services, pack, options.resync) for pack in packs]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        services = self._services
        async with asyncio.TaskGroup() as group:
            parts = [
                services.resources.run(),
                services.children.run(),
                services.readable.run(),
                services.recorder.run(),
            ]
            parts += [controller.run() for controller in self._controllers]
            tasks = list(map(group.create_task, parts))
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(_SHUTDOWN_SECONDS):
                    await asyncio.gather(*(controller.finish() for controller in self._controllers))
                    await services.recorder.flush()
            for task in tasks:
                task.cancel()

    async def until_settled(self) -> None:
        """Until no resource has a step left to take. Waiting for pods to be ready is not one."""
        while not all(map(_is_settled, self._controllers)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def outcomes(self) -> dict[ObjectId, Outcome]:
        return {
            ObjectId(controller.pack.kind.group, controller.pack.kind.name, *key): outcome
            for controller in self._controllers
            for key, outcome in controller.outcomes.items()
        }

    def unlisted_packs(self) -> list[tuple[Pack, ApiError]]:
        """Those whose resources could not be listed."""
        packs = (controller.pack for controller in self._controllers)
        return [(pack, why) for pack in packs if (why := self._services.resources.why_unfilled(pack.kind))]


def _is_settled(controller: Controller) -> bool:
    return (
        controller.has_started
        and controller.queue.is_idle
        and all(
            outcome.headline.state is not State.WORKING or outcome.failures >= _FAILURES_BEFORE_GIVING_UP
            for outcome in controller.outcomes.values()
        )
    )
