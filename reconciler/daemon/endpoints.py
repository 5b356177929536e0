"""/metrics, /healthz and /readyz. They share the loop's thread, so a blocked loop fails its probe."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import ProcessCollector, generate_latest

from reconciler.daemon.gauges import Gauges
from reconciler.daemon.process import Daemon
from reconciler.loop.manager import Manager
from reconciler.manifests.problems import InputError, Problem

# Every request, render and driver call has a limit far below this.
STUCK_SECONDS = 600


def stuck_pass(manager: Manager) -> str | None:
    """Describes a pass that hangs. None after a recent API outage, which a restart would not fix."""
    limit = time.monotonic() - STUCK_SECONDS
    if manager.services.client.transport.traffic.last_outage > limit:
        return None
    for kind, controller in manager.controllers.items():
        for key, began in controller.in_flight.items():
            if began < limit:
                return f"the pass over {kind.object_id(*key)} does not end"
    return None


@asynccontextmanager
async def endpoints(
    daemon: Daemon, server: str, address: tuple[str, int] | None, is_webhook_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    if address is None:
        yield
        return
    registry = daemon.manager.services.metrics.registry
    registry.register(Gauges(daemon, server))
    ProcessCollector(registry=registry)

    async def metrics(_: web.Request) -> web.Response:
        text_format = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(registry), headers=text_format)

    async def healthz(_: web.Request) -> web.Response:
        return _probe_response(stuck_pass(daemon.manager))

    async def readyz(_: web.Request) -> web.Response:
        if not daemon.is_ready:
            return _probe_response("the packs and the caches are being loaded")
        return _probe_response(None if is_webhook_ready() else "the webhook's certificate is being loaded")

    app = web.Application()
    app.add_routes(web.get(f"/{handler.__name__}", handler) for handler in (metrics, healthz, readyz))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address[0] or None, address[1]).start()
        except OSError as error:
            raise InputError(Problem(f"--listen: {error.strerror}: choose another address")) from None
        yield
    finally:
        await runner.cleanup()


def _probe_response(failure: str | None) -> web.Response:
    return web.Response(status=503 if failure else 200, text=f"{failure or 'ok'}\n")
