"""Says what happened to a resource: one log line and one Event."""

import asyncio
import logging
import time
from collections.abc import Callable

import orjson

from reconciler.engine.conditions import clip
from reconciler.kube.client import Client
from reconciler.kube.errors import with_remedy
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.names import FIELD_MANAGER, shorten
from reconciler.manifests.objects import Manifest, ObjectId, timestamp

log = logging.getLogger(__name__)

_MAX_WAITING = 10_000
_MAX_LOGGED_BYTES = 4096
_SENDERS = 2
_LONGEST_DELAY_SECONDS = 300


class Recorder:
    """Events are sent in the background, and after a backlog of passes, so they never delay a repair."""

    def __init__(self, client: Client, is_busy: Callable[[], bool]) -> None:
        self._client, self._is_busy = client, is_busy
        self._waiting: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_MAX_WAITING)
        self._last_refusal: int | None = None

    def record(self, resource: Manifest, reason: str, message: str, *, is_warning: bool = False) -> None:
        event = self._log_and_build(resource, reason, message, is_warning=is_warning)
        if not self._waiting.full():
            self._waiting.put_nowait((time.monotonic(), bytes(memoryview(orjson.dumps(event)))))

    async def record_now(self, resource: Manifest, reason: str, message: str) -> None:
        await self._create(self._log_and_build(resource, reason, message, is_warning=False))

    def _log_and_build(self, resource: Manifest, reason: str, message: str, *, is_warning: bool) -> Manifest:
        log.log(
            logging.WARNING if is_warning else logging.INFO,
            "%s: %s",
            ObjectId.of(resource),
            clip(message, _MAX_LOGGED_BYTES),
        )
        metadata, now = resource["metadata"], timestamp()
        about = {key: resource[key] for key in ("apiVersion", "kind")}
        about |= {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "generateName": f"{shorten(metadata['name'], 50)}-",
                "namespace": metadata.get("namespace", "default"),
            },
            "involvedObject": about,
            "type": "Warning" if is_warning else "Normal",
            "reason": reason,
            "message": clip(message),
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }

    async def run(self) -> None:
        await asyncio.gather(*(self._send() for _ in range(_SENDERS)))

    async def flush(self) -> None:
        await self._waiting.join()

    async def _send(self) -> None:
        while True:
            since, event = await self._waiting.get()
            try:
                while self._is_busy() and time.monotonic() < since + _LONGEST_DELAY_SECONDS:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
                await self._create(orjson.loads(event))
            finally:
                self._waiting.task_done()

    async def _create(self, event: Manifest) -> None:
        try:
            await self._client.create(event)
        except ApiError as error:
            if error.is_namespace_terminating:
                return
            if error.code != self._last_refusal:
                log.warning("cannot write Events: %s", with_remedy(error))
            self._last_refusal = error.code
            await asyncio.sleep(error.retry_after)
