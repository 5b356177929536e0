"""Says what happened to a resource: one log line and one Event."""

import asyncio
import logging

from reconciler.kube.client import Client
from reconciler.kube.errors import with_remedy
from reconciler.loop.status import clip, timestamp
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.names import FIELD_MANAGER, shorten
from reconciler.manifests.objects import Manifest, ObjectId

log = logging.getLogger(__name__)

_MAX_WAITING = 10_000
_SENDERS = 2


class Recorder:
    """Events are sent in the background, so they never delay a repair."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting: asyncio.Queue[Manifest] = asyncio.Queue(_MAX_WAITING)
        self._last_refusal: int | None = None

    def record(self, resource: Manifest, reason: str, message: str, *, is_warning: bool = False) -> None:
        log.log(logging.WARNING if is_warning else logging.INFO, "%s: %s", ObjectId.of(resource), message)
        metadata, now = resource["metadata"], timestamp()
        about = {key: resource[key] for key in ("apiVersion", "kind")}
        about |= {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
        event = {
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
        if not self._waiting.full():
            self._waiting.put_nowait(event)

    async def run(self) -> None:
        await asyncio.gather(*(self._send() for _ in range(_SENDERS)))

    async def flush(self) -> None:
        await self._waiting.join()

    async def _send(self) -> None:
        while True:
            event = await self._waiting.get()
            try:
                await self._client.create(event)
            except ApiError as error:
                if error.code != self._last_refusal:
                    log.warning("cannot write Events: %s", with_remedy(error))
                self._last_refusal = error.code
                await asyncio.sleep(error.retry_after)
            finally:
                self._waiting.task_done()
