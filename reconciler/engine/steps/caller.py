"""Asks probes and sends steps: the only code by which a template reaches a pod or a URL."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from reconciler.driver import Unreachable
from reconciler.engine.steps.sequence import RETRY_SECONDS, Delivery, Sending
from reconciler.kube import pod_exec
from reconciler.kube.client import Client
from reconciler.kube.dialer import Dialer
from reconciler.kube.errors import rule_to_add, with_remedy
from reconciler.kube.tls import client_context
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import POD
from reconciler.manifests.objects import Json, Manifest, condition, dig, is_being_deleted
from reconciler.packs.steps.application import Answer, Pod, Question
from reconciler.packs.steps.calls import Call, Exec, Http, why_not_allowed
from reconciler.packs.steps.step import Step

MAX_ANSWER_BYTES = 64 << 10
_FIELD = re.compile(r"^[ \t]*([^#\s:=][^:=\n]*?)[ \t]*[:=][ \t]*(.*?)\s*?$", re.MULTILINE)


class CallFailed(Exception):
    def __init__(self, state: Sending, why: str) -> None:
        super().__init__(why)
        self.state = state


@dataclass(frozen=True)
class Reply:
    output: bytes
    # The HTTP status, or 0 for a command.
    status: int = 0
    # For a command that failed.
    failure: str | None = None

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()

    def why_failed(self, accepted: Collection[int] = ()) -> str | None:
        is_refusal = self.status and not (200 <= self.status < 300 or self.status in accepted)
        why = f"HTTP status {self.status}" if is_refusal else self.failure
        # Output that was cut off may end in half a secret, which could not be masked.
        is_quoted = self.text and len(self.output) <= MAX_ANSWER_BYTES
        return why and (f"{why}: {self.text}" if is_quoted else why)


@dataclass(frozen=True)
class Caller:
    client: Client
    dialer: Dialer
    allowed_hosts: Collection[str]

    async def ask(self, question: Question) -> Answer:
        probe = question.probe
        try:
            reply = await self._call(probe.call, question.pod, probe.container, probe.timeout)
            return Answer(_value(question, reply), identity=question.identity)
        except CallFailed as error:
            return Answer(why_not=str(error), identity=question.identity)

    async def send(self, step: Step, relied_on: Sequence[Pod]) -> Delivery:
        try:
            self.client.transport.require_leadership()
            pod = await self._as_it_is_now(step.pod, relied_on) if step.pod else None
            if step.call is None:
                await self._restart(pod or {})
            elif why := (await self._call(step.call, step.pod, step.container, step.timeout)).why_failed(
                step.accepted
            ):
                raise CallFailed(Sending.FAILED, why)
        except ApiError as error:
            return Delivery(
                Sending.NOT_SENT,
                with_remedy(error),
                time.time() + (1 if error.code == 409 else RETRY_SECONDS),
            )
        except CallFailed as error:
            return Delivery(error.state, str(error), time.time() + RETRY_SECONDS)
        return Delivery(Sending.SUCCEEDED)

    async def _as_it_is_now(self, pod: Pod, relied_on: Sequence[Pod]) -> Manifest:
        """The cache may lag, and a command goes to whichever pod has the name."""
        selector = ",".join(f"{key}={pod.labels[key]}" for key in (names.OWNER_KIND, names.OWNER_NAME))
        listed = await self.client.list_all(POD, pod.key[0], selector, "" if relied_on else pod.name)
        running = {live["metadata"]["uid"]: live for live in listed if not is_being_deleted(live)}
        for other in relied_on:
            if condition(running.get(other.uid, {}), "Ready").get("status") != "True":
                raise ApiError(409, f"{other.name} is no longer ready")
        if pod.uid not in running:
            raise ApiError(409, f"{pod.name} has gone")
        if pod.is_down and condition(running[pod.uid], "Ready").get("status") == "True":
            raise ApiError(409, f"{pod.name} has become ready")
        return running[pod.uid]

    async def _restart(self, pod: Manifest) -> None:
        try:
            await self.client.delete(pod)
        except ApiError as error:
            if error.code == 0:
                raise CallFailed(Sending.UNKNOWN, str(error)) from None
            raise

    async def _call(self, call: Call, pod: Pod | None, container: str | None, seconds: int) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                if isinstance(call, Http):
                    return await self._request(call, pod)
                assert pod is not None
                return await self._run(call, pod, pod.container(container))
        except TimeoutError:
            raise CallFailed(Sending.FAILED, f"no answer within {seconds} s") from None
        except (aiohttp.ClientError, OSError):
            hint = ": if it always does, check the port, the scheme and cert" * isinstance(call, Http)
            raise CallFailed(Sending.UNKNOWN, f"the connection broke{hint}") from None

    async def _run(self, call: Exec, pod: Pod, container: str) -> Reply:
        try:
            socket = await pod_exec.connect(
                self.client.transport, pod.key, container, call.command, has_stdin=call.stdin is not None
            )
        except ApiError as error:
            remedy = f": {rule_to_add('', 'pods/exec', 'get, create', pod.key[0])}" * (error.code == 403)
            raise CallFailed(
                Sending.NOT_SENT if error.code else Sending.UNKNOWN, f"{error}{remedy}"
            ) from None
        async with socket:
            stdin = None if call.stdin is None else call.stdin.encode()
            failure, stdout, stderr = await pod_exec.converse(socket, stdin, MAX_ANSWER_BYTES)
        return Reply(stderr or stdout, failure=failure) if failure else Reply(stdout)

    async def _request(self, call: Http, pod: Pod | None) -> Reply:
        if why := why_not_allowed(call, self.allowed_hosts):
            raise CallFailed(Sending.NOT_SENT, why)
        options = _tls_options(call, pod)
        session = aiohttp.ClientSession(
            headers={"User-Agent": names.FIELD_MANAGER, "Accept-Encoding": "identity"},
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),
        )
        try:
            async with (
                session,
                self._url(call, pod) as url,
                session.request(
                    call.method, url, headers=call.headers, data=call.body, allow_redirects=False, **options
                ) as response,
            ):
                body = b""
                while len(body) <= MAX_ANSWER_BYTES and (
                    chunk := await response.content.read(MAX_ANSWER_BYTES)
                ):
                    body += chunk
                return Reply(body, response.status)
        except Unreachable as error:
            raise CallFailed(Sending.NOT_SENT, str(error)) from None
        except aiohttp.ClientConnectorError as error:
            cause = getattr(error, "certificate_error", None) or error.os_error.strerror
            raise CallFailed(Sending.NOT_SENT, f"cannot connect: {cause}") from None

    @asynccontextmanager
    async def _url(self, call: Http, pod: Pod | None) -> AsyncIterator[str]:
        if pod is None:
            yield call.url
            return
        async with self.dialer.dial(pod.manifest, call.port) as (host, port):
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            yield f"{'https' if call.tls else 'http'}://{address}{call.path}"


def _tls_options(call: Http, pod: Pod | None) -> dict[str, Any]:
    if call.tls is None:
        return {}
    try:
        context = client_context(call.tls.ca, call.tls.key_pair)
    except (ValueError, TypeError, OSError):
        raise CallFailed(Sending.NOT_SENT, "ca, cert or key is not PEM: b64decode a Secret's value") from None
    # A port-forward ends on this machine, which is not the name in the pod's certificate.
    return {
        "ssl": context,
        "server_hostname": call.tls.server_name or (pod and dig(pod.manifest, "status", "podIP")),
    }


def _value(question: Question, reply: Reply) -> Json:
    if len(reply.output) > MAX_ANSWER_BYTES:
        raise CallFailed(
            Sending.FAILED, f"the answer is larger than {MAX_ANSWER_BYTES >> 10} KiB: ask for less"
        )
    why = reply.why_failed()
    if why and question.pod:
        raise CallFailed(Sending.FAILED, why)
    try:
        value = _parsed(reply.text, question.probe.parse)
    except ValueError:
        # An error page is an answer too, and seldom JSON.
        if not why and reply.status != 204:
            raise CallFailed(Sending.FAILED, "the answer is not JSON") from None
        value = reply.text
    return value if question.pod else {"status": reply.status, "body": value}


def _parsed(text: str, how: str) -> Json:
    if how == "json":
        return orjson.loads(text)
    if how == "lines":
        return text.splitlines()
    return dict(_FIELD.findall(text)) if how == "fields" else text
