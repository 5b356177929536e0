"""Leader election on a Lease. Clocks are never compared: each process times what it has seen itself."""

import asyncio
import logging
import math
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from reconciler.kube.client import Client
from reconciler.kube.errors import with_remedy
from reconciler.kube.informer import Informer, Scope, Timing
from reconciler.kube.store import Entry, Store
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import LEASE
from reconciler.manifests.objects import Manifest, dig

log = logging.getLogger(__name__)

# Fractions of the lease's duration. Writes stop at the renew deadline, so those in flight can land.
_RENEW_DEADLINE = 2 / 3
_BETWEEN_RENEWALS = 2 / 15
_RELEASE_SECONDS = 3


def _clock() -> float:
    """Linux's usual monotonic clock stands still while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


class Elector:
    def __init__(self, client: Client, namespace: str, name: str, seconds: float) -> None:
        self.name = name
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._client, self._namespace, self._seconds = client, namespace, seconds
        self._lease: Manifest | None = None
        # When the other holder's lease expires, by this process's clock.
        self._free_at = -math.inf
        self._leading_until = -math.inf
        self._changed = asyncio.Event()
        self._last_error = ""

    @property
    def is_leading(self) -> bool:
        return _clock() < self._leading_until

    def require_leadership(self) -> None:
        if not self.is_leading:
            raise ApiError(0, "this process does not hold the lease")

    async def watch(self) -> None:
        """Watches the Lease, so that a standby sees releases and renewals without polling."""
        scope = Scope(LEASE, self._namespace, name=self.name)
        store = Store(lambda _: None, self._on_event)
        await Informer(self._client, scope, store, Timing(longest_backoff=2), lambda: None).run()

    async def acquire(self) -> None:
        while True:
            self._changed.clear()
            if _clock() >= self._free_at and await self._try_to_hold(self._seconds * _RENEW_DEADLINE):
                log.info("leading as %s, with the Lease %s/%s", self.identity, self._namespace, self.name)
                return
            wait = self._free_at - _clock()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait if wait > 0 else self._seconds * _BETWEEN_RENEWALS):
                    await self._changed.wait()

    async def renew_until_lost(self) -> None:
        while True:
            await asyncio.sleep(min(self._seconds * _BETWEEN_RENEWALS, self._leading_until - _clock()))
            if not self.is_leading:
                self._leading_until = -math.inf
                log.warning("lost the lease: stopped writing, and standing by")
                return
            # A connection that hangs must leave time to try another.
            await self._try_to_hold(min(self._leading_until - _clock(), self._seconds * _RENEW_DEADLINE / 3))

    @asynccontextmanager
    async def released_afterwards(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self._leading_until = -math.inf
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_RELEASE_SECONDS):
                    await self._release()

    async def _release(self) -> None:
        # A renewal that was cut short may still arrive, and change the version once more.
        for _ in range(2):
            lease = await self._client.get(LEASE, self._namespace, self.name)
            if lease is None or _holder(lease) != self.identity:
                return
            with suppress(ApiError):
                await self._client.merge_patch(lease, {"spec": {"holderIdentity": None}})
                log.info("released the lease")
                return

    async def _try_to_hold(self, timeout: float) -> bool:
        # Count from before the request: standbys may see the write long before its reply arrives.
        began = _clock()
        try:
            async with asyncio.timeout(timeout):
                is_held = await self._write()
        except (ApiError, TimeoutError) as error:
            message = with_remedy(error) if isinstance(error, ApiError) else "no answer from the API server"
            if message != self._last_error:
                log.warning("cannot write the Lease %s/%s: %s", self._namespace, self.name, message)
            self._last_error = message
            return False
        self._last_error = ""
        self._leading_until = began + self._seconds * _RENEW_DEADLINE if is_held else -math.inf
        return self.is_leading

    async def _write(self) -> bool:
        """Acquires or renews the Lease. False if another process holds it."""
        if self._lease is None and not self.is_leading:
            self._observe(await self._client.get(LEASE, self._namespace, self.name))
            if _clock() < self._free_at:
                return False
        for _ in range(2):
            try:
                self._observe(await self._acquire_or_renew())
                return True
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                conflict = error
            self._observe(await self._client.get(LEASE, self._namespace, self.name))
            if _clock() < self._free_at:
                return False
        raise conflict

    async def _acquire_or_renew(self) -> Manifest:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._seconds),
            "renewTime": now,
        }
        if _holder(self._lease) != self.identity:
            transitions = dig(self._lease, "spec", "leaseTransitions", default=-1) + 1
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        if self._lease:
            return await self._client.merge_patch(self._lease, {"spec": spec})
        metadata = {"namespace": self._namespace, "name": self.name}
        return await self._client.create(
            {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec}
        )

    def _on_event(self, old: Entry | None, new: Entry | None) -> None:
        # A leader learns from its own requests, which are never behind.
        if not self.is_leading:
            self._observe(new.load() if new else None)
            self._changed.set()

    def _observe(self, lease: Manifest | None) -> None:
        """Notes the Lease's holder. Deleting a Lease does not free it: the holder goes on leading."""
        before, self._lease = self._lease, lease
        if lease is None or lease.get("spec") == dig(before, "spec"):
            return
        if (holder := _holder(lease)) in ("", self.identity):
            self._free_at = -math.inf
            return
        self._free_at = _clock() + dig(lease, "spec", "leaseDurationSeconds", default=self._seconds)
        if holder != _holder(before):
            log.info("standing by: %s holds the Lease %s/%s", holder, self._namespace, self.name)


def _holder(lease: Manifest | None) -> str:
    return str(dig(lease, "spec", "holderIdentity", default=""))
