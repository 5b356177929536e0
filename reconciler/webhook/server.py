"""The webhook's HTTPS endpoint. Whatever goes wrong in it, the resource is admitted."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from enum import StrEnum

import orjson
from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram

from reconciler.daemon.process import Daemon
from reconciler.kube.client import Client
from reconciler.loop.manager import Manager, Options
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.packs.install.webhook import WebhookService
from reconciler.packs.templating.engine import TooSlow
from reconciler.webhook.configuration import PATH, TIMEOUT_SECONDS
from reconciler.webhook.registration import Registration
from reconciler.webhook.review import Reviewer
from reconciler.webhook.verdict import CannotTell, Verdict

log = logging.getLogger(__name__)

# A review has the old and the new object, and the API server takes 3 MiB of each.
MAX_REQUEST_BYTES = 7 << 20
MAX_IN_FLIGHT = 16
# The rest of the API server's timeout is for the handshake and the answer.
_SECONDS = TIMEOUT_SECONDS - 0.5
_VERSION_SECONDS = 300
_MAX_REFUSALS = 5
_LONGEST_REFUSAL = 2000
# The API server cuts warnings to this length once they exceed 4,096 characters in all.
_LONGEST_WARNING = 256
_MAX_WARNINGS = 12


class Result(StrEnum):
    ALLOWED = "allowed"
    REFUSED = "refused"
    # There was nothing to judge.
    SKIPPED = "skipped"
    # These are admitted unchecked.
    OVERLOADED = "overloaded"
    TIMEOUT = "timeout"
    ERROR = "error"


class Handler:
    def __init__(self, manager: Manager, seconds: float = _SECONDS) -> None:
        self.reviewer = Reviewer(manager)
        self._seconds, self._in_flight = seconds, 0
        self._label, registry = manager.services.metrics.label, manager.services.metrics.registry
        self._results = Counter(
            "template_reconciler_webhook_requests",
            "Admission requests.",
            ["controller", "result"],
            registry=registry,
        )
        self._latency = Histogram(
            "controller_runtime_webhook_latency_seconds",
            "How long admission requests take.",
            ["webhook"],
            registry=registry,
        ).labels(PATH)

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post(PATH, self._handle)
        return app

    async def _handle(self, http: web.Request) -> web.Response:
        """On any status but 200, the API server follows `failurePolicy: Ignore`."""
        if self._in_flight >= MAX_IN_FLIGHT:
            self._results.labels("", Result.OVERLOADED).inc()
            return web.Response(status=503, text="too many requests at once\n")
        self._in_flight += 1
        try:
            with self._latency.time():
                return await self._answer(http, time.monotonic() + self._seconds)
        finally:
            self._in_flight -= 1

    async def _answer(self, http: web.Request, deadline: float) -> web.Response:
        try:
            async with asyncio.timeout(self._seconds):
                request = orjson.loads(await http.read())["request"]
            uid, pack = str(request["uid"]), self.reviewer.pack_for(request)
        except (web.HTTPRequestEntityTooLarge, OSError, ValueError, LookupError, TypeError):
            self._results.labels("", Result.ERROR).inc()
            text = f"send an AdmissionReview of at most {MAX_REQUEST_BYTES >> 20} MiB\n"
            return web.Response(status=400, text=text)
        try:
            verdict = await self.reviewer.review(request, pack, deadline) if pack else None
            result = Result.SKIPPED if not verdict else Result.REFUSED if verdict.refusals else Result.ALLOWED
        except (TimeoutError, TooSlow):
            result, verdict = Result.TIMEOUT, _unchecked(request, "its render takes too long")
        except CannotTell as error:
            result, verdict = Result.ERROR, _unchecked(request, str(error))
        except ApiError:
            result, verdict = Result.ERROR, _unchecked(request, "the pack's revisions cannot be listed")
        except Exception as error:  # its text is left out, as it may hold a secret value
            result, verdict = Result.ERROR, _unchecked(request, f"it failed with {type(error).__name__}")
        self._results.labels(self._label(pack) if pack else "", result).inc()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(review | {"response": {"uid": uid} | _response(verdict or Verdict())})


def _unchecked(request: Manifest, why: str) -> Verdict:
    name = printable(
        f"{request['resource']['resource']} {request.get('namespace', '')}/{request.get('name')}"
    )
    log.warning("the webhook admits %s unchecked: %s", name[:400], why)
    return Verdict(warnings=[f"the reconciler's webhook did not check this: {why}"])


def _response(verdict: Verdict) -> Manifest:
    if verdict.refusals:
        message = "it would stall: " + "; ".join(_cut(verdict.refusals, _MAX_REFUSALS, _LONGEST_REFUSAL))
        # kubectl would print only the causes of a 422.
        return {"allowed": False, "status": {"code": 400, "reason": "BadRequest", "message": message}}
    return {"allowed": True, "warnings": _cut(verdict.warnings, _MAX_WARNINGS, _LONGEST_WARNING)}


def _cut(texts: Sequence[str], count: int, length: int) -> list[str]:
    lines = [printable(text) for text in dict.fromkeys(texts)]
    kept = [line if len(line) <= length else f"{line[: length - 3]}..." for line in lines[:count]]
    return kept + [f"and {len(lines) - count} more"] * (len(lines) > count)


@asynccontextmanager
async def serving(
    daemon: Daemon, client: Client, options: Options, service_name: str, port: int
) -> AsyncIterator[Registration]:
    """`client` is one that may write without the lease, as a standby needs the certificate too."""
    manager, elector = daemon.manager, daemon.elector
    registration = Registration(
        client,
        WebhookService(options.installation.namespace, service_name),
        options.namespaces,
        lambda: manager.packs,
        lambda: elector is None or elector.is_leading,
    )
    handler = Handler(manager)
    _export_gauges(manager, registration)

    async def follow_the_version() -> None:
        while True:
            await handler.reviewer.learn_the_version()
            await asyncio.sleep(_VERSION_SECONDS)

    runner = web.AppRunner(handler.application(), access_log=None, shutdown_timeout=_SECONDS)
    await runner.setup()
    tasks = [asyncio.create_task(work) for work in (follow_the_version(), registration.run())]
    try:
        try:
            await web.TCPSite(runner, None, port, ssl_context=registration.tls).start()
        except OSError as error:
            raise InputError(Problem(f"--webhook-port: {error.strerror}: choose another port")) from None
        yield registration
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await runner.cleanup()


def _export_gauges(manager: Manager, registration: Registration) -> None:
    registry = manager.services.metrics.registry
    Gauge(
        "template_reconciler_webhook_registered",
        "1 while the webhook's certificate, caBundle and rules are in order.",
        registry=registry,
    ).set_function(lambda: registration.problem == "")
    Gauge(
        "template_reconciler_webhook_certificate_expiry_timestamp_seconds",
        "When the certificate that this replica presents expires.",
        registry=registry,
    ).set_function(lambda: registration.presented.not_after if registration.presented else math.nan)
