"""A proxy in front of the real API server that injects faults."""

import asyncio
import json
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from testbed.control_plane import kubeconfig


@dataclass
class Rule:
    """Matches "METHOD /path?query". Answers with `status`, or calls `before` and passes the request on."""

    pattern: str
    status: int | None = None
    headers: dict = field(default_factory=dict)
    before: object = None
    times: float = float("inf")
    # Whether this request is one that the rule applies to.
    chance: object = lambda: True
    # The request is carried out, and its reply never arrives.
    loses_reply: bool = False
    hits: list = field(default_factory=list)


def _cut(request):
    if request.transport:
        request.transport.abort()
    return web.Response(status=502)


class Proxy:
    def __init__(self, kube, kubeconfig_file, listener=None):
        self._kube, self._listener = kube, listener or socket.socket()
        self.kubeconfig = kubeconfig_file
        self.rules = []
        self.requests = []
        # The events of watches whose request matches this are dropped, and the watch stays open.
        self.withhold, self.withheld = None, 0
        self._watches = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def add(self, pattern, **options):
        self.rules.append(Rule(pattern, **options))
        return self.rules[-1]

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def expire_watches(self):
        """Sends 410 inside each open watch, as the server does when it has compacted its history."""
        status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}

        async def expire():
            for response, _ in list(self._watches.values()):
                await response.write(json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")

        self._run(expire())

    def cut_watches(self):
        """Returns how many there were."""
        watches = list(self._watches.values())
        for _, request in watches:
            self._loop.call_soon_threadsafe(_cut, request)
        return len(watches)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        tls = ssl.create_default_context(cafile=self._kube.authority)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0), timeout=aiohttp.ClientTimeout()
        )
        app = web.Application(client_max_size=1 << 24)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        self._listener.bind(("127.0.0.1", 0))
        await web.SockSite(self._runner, self._listener).start()
        server = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.kubeconfig.write_text(json.dumps(kubeconfig(server, None, {"token": self._kube.token})))

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _serve(self, request):
        line = f"{request.method} {request.path_qs}"
        self.requests.append(line)
        loses_reply = False
        for rule in list(self.rules):
            if len(rule.hits) < rule.times and re.search(rule.pattern, line) and rule.chance():
                rule.hits.append(time.monotonic())
                if rule.status:
                    body = {"kind": "Status", "code": rule.status, "message": "injected fault"}
                    return web.json_response(body, status=rule.status, headers=rule.headers)
                loses_reply |= rule.loses_reply
                if rule.before:
                    await asyncio.to_thread(rule.before)
        try:
            response = await self._pass_on(request, line)
        except (aiohttp.ClientError, OSError):
            return _cut(request)
        return _cut(request) if loses_reply else response

    async def _pass_on(self, request, line):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        url = self._kube.server + request.path_qs
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await self._relay_websocket(request, url)
        async with self._session.request(
            request.method, url, headers=headers, data=await request.read() or None
        ) as upstream:
            if "watch" not in request.query or upstream.status != 200:
                return web.Response(
                    status=upstream.status, body=await upstream.read(), content_type=upstream.content_type
                )
            return await self._relay_watch(request, upstream, line)

    async def _relay_watch(self, request, upstream, line):
        response = web.StreamResponse()
        await response.prepare(request)
        self._watches[id(response)] = response, request
        try:
            async for chunk in upstream.content.iter_any():
                if self.withhold and re.search(self.withhold, line):
                    self.withheld += 1
                else:
                    await response.write(chunk)
        finally:
            del self._watches[id(response)]
        return response

    async def _relay_websocket(self, request, url):
        """For exec and port-forward."""

        async def copy(source, target):
            async for message in source:
                if message.type is aiohttp.WSMsgType.BINARY:
                    await target.send_bytes(message.data)

        protocols = [name.strip() for name in request.headers["Sec-WebSocket-Protocol"].split(",")]
        login = {name: request.headers[name] for name in ("Authorization", "User-Agent")}
        try:
            upstream = await self._session.ws_connect(url, protocols=protocols, headers=login)
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        async with upstream:
            response = web.WebSocketResponse(protocols=[upstream.protocol])
            await response.prepare(request)
            sending = asyncio.create_task(copy(response, upstream))
            try:
                await copy(upstream, response)
                await response.close()
            finally:
                sending.cancel()
        return response
