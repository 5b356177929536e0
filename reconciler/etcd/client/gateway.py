"""A connection to one member's JSON gateway. No gRPC library is needed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from reconciler.driver import Cluster, NotYet, Unreachable
from reconciler.etcd.client.endpoint import MemberEndpoint, client_context
from reconciler.manifests.objects import Json, Manifest

NEEDS_LOGIN = re.compile(
    "user name is empty|permission denied|invalid auth token|revision of auth store is old"
)
# Auth tokens by pod UID. A login costs etcd a bcrypt and a raft entry, and some versions need one
# even to list the members.
_TOKENS: dict[str, str] = {}
_MAX_TOKENS = 10_000
# Added to a request's time: on a member that is short of processor time, bcrypt alone can take seconds.
_LOGIN_SECONDS = 4


class Refused(NotYet):
    """etcd rejected a request. The text is etcd's error message."""


class NeedsVotersToken(Refused):
    """A learner needs a token but cannot issue one. It accepts one that a voter issued after it started."""


class Gateway:
    def __init__(
        self, session: aiohttp.ClientSession, endpoint: MemberEndpoint, timeout: asyncio.Timeout
    ) -> None:
        self._session, self._endpoint, self._timeout = session, endpoint, timeout

    async def call(self, path: str, body: Manifest | None = None) -> Json:
        """Sends a request, and logs in and repeats it if etcd demands a login."""
        pod = self._endpoint.pod["metadata"]["uid"]
        try:
            return await self.call_as(_TOKENS.get(pod), path, body)
        except Refused as error:
            if not NEEDS_LOGIN.search(str(error)):
                raise
        return await self.call_as(remember_token(self._endpoint, await self.log_in()), path, body)

    async def call_as(self, token: str | None, path: str, body: Manifest | None = None) -> Json:
        async with self._session.post(
            f"/v3/{path}",
            json=body or {},
            headers={"Authorization": token} if token else {},
            allow_redirects=False,
            server_hostname=self._endpoint.host_name if self._endpoint.client else None,
        ) as response:
            reply = await response.json(content_type=None)
            if response.status != 200:
                raise Refused(str(reply["message"])[:200])
            return reply

    async def metrics(self) -> str:
        name = self._endpoint.host_name if self._endpoint.client else None
        async with self._session.get("/metrics", allow_redirects=False, server_hostname=name) as response:
            return await response.text()

    async def log_in(self) -> str:
        self._timeout.reschedule((self._timeout.when() or 0) + _LOGIN_SECONDS)
        for password in self._endpoint.passwords.candidates:
            if token := await self.token_for("root", password):
                return token
        raise Refused("etcd's authentication is on: spec.auth.rootSecret must give root's present password")

    async def token_for(self, user: str, password: str) -> str | None:
        """None if that is not the user's password."""
        try:
            reply = await self.call_as(None, "auth/authenticate", {"name": user, "password": password})
        except Refused as error:
            if "not supported for learner" in str(error):
                raise NeedsVotersToken("it is a learner, and no voter gave a login for it") from None
            if "authentication failed" not in str(error):
                raise
            return None
        return str(reply["token"])


def remember_token(endpoint: MemberEndpoint, token: str) -> str:
    if len(_TOKENS) > _MAX_TOKENS:
        _TOKENS.clear()
    _TOKENS[endpoint.pod["metadata"]["uid"]] = token
    return token


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@asynccontextmanager
async def connect(cluster: Cluster, endpoint: MemberEndpoint, seconds: float) -> AsyncIterator[Gateway]:
    """Raises Unreachable, also for a block that takes longer than `seconds`."""
    try:
        async with (
            asyncio.timeout(seconds) as timeout,
            cluster.dial(endpoint.pod, endpoint.port) as (host, port),
        ):
            context = endpoint.client and client_context(endpoint.client, endpoint.authorities)
            async with aiohttp.ClientSession(
                f"{'https' if context else 'http'}://{address_of(host, port)}",
                connector=aiohttp.TCPConnector(ssl=context or False),
            ) as session:
                yield Gateway(session, endpoint, timeout)
    except TimeoutError:
        raise Unreachable(f"no answer within {seconds} s") from None
    except aiohttp.ClientSSLError:
        raise Unreachable("the TLS handshake failed") from None
    except (aiohttp.ClientError, OSError):
        raise Unreachable("the connection failed") from None
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Unreachable("the answer is not etcd's") from None
