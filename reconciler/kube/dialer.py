"""Connects to a pod's port: by its IP inside a cluster, or by a port-forward from outside."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import aiohttp

from reconciler.driver import Unreachable
from reconciler.kube.transport import Transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, dig

_DATA_CHANNEL = b"\x00"
# Each channel of a port-forward begins with the port's number.
_PORT_PREFIX_BYTES = 2


class Dialer:
    def __init__(self, transport: Transport, *, direct: bool) -> None:
        self._transport = transport
        self._direct = direct

    @asynccontextmanager
    async def dial(self, pod: Manifest, port: int) -> AsyncIterator[tuple[str, int]]:
        address = dig(pod, "status", "podIP")
        if not address:
            raise Unreachable("the pod has no address yet")
        if self._direct:
            yield address, port
            return
        # The first tunnel is opened here, so that a refusal is reported with its reason.
        spare = [await self._tunnel(pod, port)]
        connections: list[asyncio.Task[None]] = []

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(Unreachable, OSError):
                async with spare.pop() if spare else await self._tunnel(pod, port) as tunnel:
                    await _relay(reader, writer, tunnel)

        server = await asyncio.start_server(
            lambda reader, writer: connections.append(asyncio.create_task(serve(reader, writer))),
            "127.0.0.1",
            0,
        )
        try:
            yield server.sockets[0].getsockname()
        finally:
            server.close()
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, *(tunnel.close() for tunnel in spare), return_exceptions=True)

    async def _tunnel(self, pod: Manifest, port: int) -> aiohttp.ClientWebSocketResponse:
        path = "/api/v1/namespaces/{namespace}/pods/{name}/portforward".format_map(pod["metadata"])
        try:
            return await self._transport.websocket(path, [("ports", str(port))], "v4.channel.k8s.io")
        except ApiError as error:
            remedy = ": allow get and create on pods/portforward" if error.code == 403 else ""
            raise Unreachable(f"port-forward failed with status {error.code}{remedy}") from None


async def _relay(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, tunnel: aiohttp.ClientWebSocketResponse
) -> None:
    async def send() -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await tunnel.send_bytes(_DATA_CHANNEL + data)

    sender = asyncio.create_task(send())
    try:
        skip = _PORT_PREFIX_BYTES
        async for message in tunnel:
            if message.type is aiohttp.WSMsgType.BINARY and message.data[:1] == _DATA_CHANNEL:
                writer.write(message.data[1 + skip :])
                skip = 0
                await writer.drain()
    finally:
        sender.cancel()
