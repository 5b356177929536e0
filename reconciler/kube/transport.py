"""HTTP to the API server. Every failure leaves here as an ApiError."""

import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

from reconciler.kube import errors
from reconciler.kube.credentials import Access, Credentials
from reconciler.kube.depth import cut_text
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Json
from reconciler.manifests.problems import InputError
from reconciler.manifests.yaml.output import dump_json

# Admission webhooks may take 30 s.
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)
_CLOSE_TIMEOUT = aiohttp.ClientWSTimeout(ws_close=0.1)
JSON = "application/json"


@dataclass
class Traffic:
    # By method and status, which is 0 where no answer came.
    requests: Counter[tuple[str, int]] = field(default_factory=Counter)
    last_outage: float = -math.inf

    def count(self, method: str, status: int) -> None:
        self.requests[method, status] += 1
        if status in (0, 429) or status >= 500:
            self.last_outage = time.monotonic()


@dataclass(frozen=True)
class Transport:
    credentials: Credentials
    _session: aiohttp.ClientSession
    traffic: Traffic = field(default_factory=Traffic)
    # Called just before each write. It raises ApiError if this process may not write.
    require_leadership: Callable[[], None] = lambda: None

    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Json:
        data = None if body is None else dump_json(body).encode()
        headers = {"Accept": accept} | ({"Content-Type": content_type} if data else {})
        async with self._open(
            method, path, headers, params=query, data=data, timeout=_REQUEST_TIMEOUT
        ) as response:
            return _parse(await response.read())

    async def stream(
        self, path: str, query: Mapping[str, str], silence: float, accept: str = JSON
    ) -> AsyncGenerator[Json, None]:
        """One value a line. Lines are split here because aiohttp's reader limits their length."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        async with self._open("GET", path, {"Accept": accept}, params=query, timeout=timeout) as response:
            unfinished: list[bytes] = []
            async for chunk in response.content.iter_any():
                *lines, rest = chunk.split(b"\n")
                for line in lines:
                    yield _parse(b"".join([*unfinished, line]))
                    unfinished.clear()
                unfinished.append(rest)

    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocol: str
    ) -> aiohttp.ClientWebSocketResponse:
        access = await self._access()
        url, options = access.server + path, _options(access, {})
        try:
            socket: aiohttp.ClientWebSocketResponse = await self._session.ws_connect(
                url, params=query, protocols=[protocol], max_msg_size=0, timeout=_CLOSE_TIMEOUT, **options
            )
        except aiohttp.WSServerHandshakeError as error:
            if error.status == 401:
                self.credentials.were_refused(access)
            raise ApiError(error.status, f"the API server answered {error.status} to GET {path}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise _no_answer(error) from None
        return socket

    async def _access(self) -> Access:
        try:
            return await self.credentials.access()
        except InputError as error:
            raise ApiError(0, str(error)) from None

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: dict[str, str], **more: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        access = await self._access()
        url, options = access.server + path, _options(access, headers)
        if method != "GET":
            self.require_leadership()
        try:
            async with self._session.request(
                method, url, allow_redirects=False, **options, **more
            ) as response:
                self.traffic.count(method, response.status)
                if response.status == 401:
                    self.credentials.were_refused(access)
                if response.status >= 300:
                    about_secret = (
                        method != "GET"
                        and path.startswith("/api/v1/")
                        and path.split("/")[5:6] == ["secrets"]
                    )
                    retry_after = response.headers.get("Retry-After", "")
                    raise errors.from_response(
                        response.status, await response.read(), retry_after, about_secret=about_secret
                    )
                yield response
        except (aiohttp.ClientError, OSError) as error:
            self.traffic.count(method, 0)
            raise _no_answer(error) from None


def _options(access: Access, headers: dict[str, str]) -> dict[str, Any]:
    authorization = [("Authorization", access.authorization)] if access.authorization else []
    return {
        "headers": [*headers.items(), *authorization, *access.impersonation],
        "ssl": access.tls,
        "server_hostname": access.server_name,
        "proxy": access.proxy,
    }


def _parse(data: bytes) -> Json:
    with suppress(ValueError):
        return orjson.loads(data)
    try:
        return orjson.loads(cut_text(data))
    except ValueError:
        raise ApiError(
            0, "the API server's answer is not JSON: check the address in the kubeconfig"
        ) from None


def _no_answer(error: Exception) -> ApiError:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ApiError(0, f"the proxy answered {error.status}: check proxy-url, or HTTPS_PROXY and NO_PROXY")
    if isinstance(error, aiohttp.ClientConnectorError):
        peer = "proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else "API server"
        reason = getattr(error, "certificate_error", None) or error.os_error.strerror
        return ApiError(0, f"cannot reach the {peer} at {error.host}:{error.port}: {reason}")
    what = "it stayed silent" if isinstance(error, TimeoutError) else "the connection broke"
    return ApiError(0, f"no answer from the API server: {what}")


@asynccontextmanager
async def open_transport(credentials: Credentials) -> AsyncIterator[Transport]:
    await credentials.access()
    # The passes bound the number of connections; a limit here would let watches starve writes.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=60)
    async with aiohttp.ClientSession(
        connector=connector, headers={"User-Agent": FIELD_MANAGER}, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Transport(credentials, session)
