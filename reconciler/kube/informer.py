"""Keeps a store equal to the cluster: list, then watch, and list again when the watch cannot go on."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from reconciler.kube.backoff import backoff, jittered
from reconciler.kube.client import Client
from reconciler.kube.errors import KindNotInstalled, with_remedy
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.names import OWNER_KIND
from reconciler.manifests.objects import Kind, Manifest

log = logging.getLogger(__name__)

_WATCH_SECONDS = 300
# A watch that ends sooner than this counts as a failure, so that it is not reopened at full speed.
_HEALTHY_WATCH_SECONDS = 1


@dataclass(frozen=True)
class Timing:
    # A watch can lose events without any sign, so everything is listed again this often.
    relist: float = 3600
    # The server sends a bookmark each minute, so a watch that is silent for longer is dead.
    silence: float = 130
    longest_backoff: float = 15


class Scope(NamedTuple):
    kind: Kind
    # Empty for all.
    namespace: str
    selector: str = ""
    # Keeps what identifies each object and its version, and no content.
    versions_only: bool = False
    # Empty for all.
    name: str = ""


class Receiver(Protocol):
    """What an informer feeds. Usually a Store."""

    def begin_list(self) -> None: ...

    def add_page(self, items: Iterable[Manifest]) -> None: ...

    def finish_list(self, version: str) -> None: ...

    def on_event(self, type_: str, manifest: Manifest) -> None: ...


AnyReceiver = TypeVar("AnyReceiver", bound=Receiver)


class Informer(Generic[AnyReceiver]):
    def __init__(
        self,
        client: Client,
        scope: Scope,
        store: AnyReceiver,
        timing: Timing,
        on_availability: Callable[[], None],
    ) -> None:
        self.store = store
        self.is_filled = False
        self.error: ApiError | None = None
        # Set once the first list has either filled the store or failed.
        self.tried = asyncio.Event()
        self._client = client
        self._kind, self._namespace, self._selector, self._versions_only, self._name = scope
        self._timing = timing
        self._on_availability = on_availability
        self._version: str | None = None
        self._relist_at = 0.0
        self._failures = 0

    def __str__(self) -> str:
        return f"{self._kind} in {self._namespace}" if self._namespace else str(self._kind)

    @property
    def is_answered(self) -> bool:
        """The store is filled, or the list got a 403 or 404, which waiting does not fix."""
        return self.is_filled or bool(self.error and self.error.code in (403, 404))

    async def run(self) -> None:
        while True:
            wait = 0.0
            try:
                if self._version is None or time.monotonic() >= self._relist_at:
                    await self._list()
                await self._watch()
            except ApiError as error:
                self._failed(error)
                wait = error.retry_after
            if self._failures:
                await asyncio.sleep(
                    max(jittered(wait), backoff(self._failures, 0.1, self._timing.longest_backoff))
                )

    async def _list(self) -> None:
        self._version = None
        self.store.begin_list()
        async for page in self._client.pages(
            self._kind, self._namespace, self._selector, self._name, versions_only=self._versions_only
        ):
            self.store.add_page(page.items)
        self._version = page.version
        self._relist_at = time.monotonic() + jittered(self._timing.relist)
        was_unavailable = self.tried.is_set() and not self.is_filled
        self.is_filled = True
        self.store.finish_list(page.version)
        self.tried.set()
        if was_unavailable:
            self._on_availability()

    async def _watch(self) -> None:
        events = self._client.watch(
            self._kind,
            self._namespace,
            self._selector,
            self._name,
            since=self._version or "",
            seconds=int(jittered(_WATCH_SECONDS, 1)),
            silence=self._timing.silence,
            versions_only=self._versions_only,
        )
        # Count a failure until the watch has lasted: a list may be allowed where a watch is not.
        self._failures += 1
        recovery = asyncio.get_running_loop().call_later(_HEALTHY_WATCH_SECONDS, self._recovered)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._relist_at - time.monotonic()), aclosing(events):
                    async for type_, manifest in events:
                        self._version = manifest["metadata"]["resourceVersion"]
                        self.store.on_event(type_, manifest)
        finally:
            recovery.cancel()

    def _recovered(self) -> None:
        if self.error:
            log.info("watching %s again", self)
        self.error, self._failures = None, 0

    def _failed(self, error: ApiError) -> None:
        self._failures += 1
        # 504 is "resource version too large", as after the cluster was restored from a backup.
        if error.code in (404, 410, 504):
            self._version = None
        if error.code == 410:
            return
        # An owned kind may be optional, so log nothing. A resource that needs it says so in status.
        is_optional = isinstance(error, KindNotInstalled) and self._selector == OWNER_KIND
        if not is_optional and (self.error is None or self.error.code != error.code):
            log.warning("cannot watch %s, and will keep trying: %s", self, with_remedy(error))
        self.error = error
        if error.code == 404:
            self._client.discovery.forget(self._kind)
        if isinstance(error, KindNotInstalled) and self.is_filled:
            self.is_filled = False
            self.store.begin_list()
            self.store.finish_list("")
        self.tried.set()
