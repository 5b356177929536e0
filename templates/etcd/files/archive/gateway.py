"""A connection to one member's JSON gateway, through the client Service."""

import http.client
import json
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import Failure

Json = dict[str, Any]
# In base64, the zero byte. As both ends of a range, it means every key.
_ZERO = "AA=="
_ANSWER_SECONDS = 3
# A login costs etcd a bcrypt, which on a busy member can take seconds.
_LOGIN_SECONDS = 10
_SNAPSHOT_SECONDS = 60
_NEEDS_LOGIN = re.compile("user name is empty|permission denied|invalid auth token|auth store is old")
# An event holds one object, whose texts are numbers or base64. The events come last in a response.
_EVENT = re.compile(rb"[\s,]*+(\{[^{}]*+\{[^{}]*+\}[^{}]*+\})")
_END_OF_EVENTS = re.compile(rb"\s*\]\s*\}\s*\}\s*\n")


class Unreachable(Failure):
    """Worth trying again, as the Service may lead to another member then."""


class WrongPassword(Exception):
    """Only a restart of the container reads the password again."""


@dataclass(frozen=True)
class Access:
    url: str
    # In hex. The Service's name passes to a cluster that is restored in this one's place.
    cluster_id: str
    # A folder with ca.crt, client.crt and client.key.
    certificates: Path | None = None
    password: str = field(default="", repr=False)


class Gateway:
    def __init__(self, access: Access) -> None:
        self._access, self._token = access, ""
        self._connection: http.client.HTTPConnection | None = None

    def revision(self) -> int:
        """A linearizable read, so the member has every change that was acknowledged before the call."""
        return int(self._call("kv/range", {"key": _ZERO, "keys_only": True})["header"]["revision"])

    def granted_seconds(self, lease: int) -> int | None:
        """None for a lease that has ended."""
        return int(self._call("lease/timetolive", {"ID": str(lease)}).get("grantedTTL", 0)) or None

    def watch(self, revision: int) -> Iterator[Json]:
        """Call `revision` first. It asks for no fragments, which for many small events cost etcd minutes."""
        request = {"key": _ZERO, "range_end": _ZERO, "start_revision": str(revision)}
        return self._stream("watch", {"create_request": request}, None)

    def snapshot(self) -> Iterator[Json]:
        """Call `revision` first."""
        return self._stream("maintenance/snapshot", {}, _SNAPSHOT_SECONDS)

    def interrupt(self) -> None:
        """From another thread, ends a stream that waits."""
        with suppress(OSError, AttributeError):
            socket.socket.shutdown(self._connection.sock, socket.SHUT_RDWR)  # type: ignore[union-attr]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _call(self, path: str, body: Json) -> Json:
        with self._closed_on_failure():
            if self._connection is None or self._connection.sock is None:
                self._connect()
            reply: Json = json.load(self._post(path, body, _ANSWER_SECONDS))
            if _NEEDS_LOGIN.search(reply.get("message", "")):
                self._log_in()
                reply = json.load(self._post(path, body, _ANSWER_SECONDS))
            if f"{int(_answered(reply)['header']['cluster_id']):x}" != self._access.cluster_id:
                raise Unreachable(f"etcd at {self._access.url} is not the cluster {self._access.cluster_id}")
            return reply

    def _stream(self, path: str, body: Json, seconds: float | None) -> Iterator[Json]:
        with self._closed_on_failure():
            yield from responses(self._post(path, body, seconds))

    def _log_in(self) -> None:
        self._token, login = "", {"name": "root", "password": self._access.password}
        reply = json.load(self._post("auth/authenticate", login, _LOGIN_SECONDS))
        if not self._access.password or "authentication failed" in reply.get("message", ""):
            raise WrongPassword("etcd's authentication is on: spec.auth.rootSecret must give root's password")
        self._token = _answered(reply)["token"]

    def _connect(self) -> None:
        address, folder = urlsplit(self._access.url).netloc, self._access.certificates
        if folder is None:
            self._connection = http.client.HTTPConnection(address, timeout=_ANSWER_SECONDS)
        else:
            # Read for each connection, as certificates are renewed under a running pod.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(folder / "ca.crt")
            context.load_cert_chain(folder / "client.crt", folder / "client.key")
            self._connection = http.client.HTTPSConnection(address, timeout=_ANSWER_SECONDS, context=context)
        # A stream must go to the member whose cluster ID was checked.
        self._connection.auto_open = False
        self._connection.connect()

    def _post(self, path: str, body: Json, seconds: float | None) -> http.client.HTTPResponse:
        if self._connection is None or self._connection.sock is None:
            raise Unreachable("etcd closed the connection")
        self._connection.sock.settimeout(seconds)
        # Without this, a member that is cut off from its leader leaves a watch open and silent.
        headers = {"Grpc-Metadata-Hasleader": "true"} | (
            {"Authorization": self._token} if self._token else {}
        )
        self._connection.request("POST", f"/v3/{path}", json.dumps(body).encode(), headers)
        return self._connection.getresponse()

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            self.close()
            raise
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise Unreachable(f"etcd does not answer: {getattr(error, 'strerror', None) or error}") from None
        except (LookupError, TypeError, ValueError, AttributeError):
            self.close()
            raise Unreachable("etcd's answer is cut short or not understood") from None


def responses(stream: BufferedIOBase, limit: int = 1 << 20) -> Iterator[Json]:
    """A stream has one a line. A long one is given in fragments, so that it is never in memory whole."""
    while line := stream.readline(limit):
        if line.endswith(b"\n"):
            yield _answered(json.loads(line))["result"]
            continue
        _, rest = re.split(rb'"events":\s*\[', line, maxsplit=1)
        while True:
            events, position = [], 0
            while event := _EVENT.match(rest, position):
                events.append(json.loads(event[1]))
                position = event.end()
            is_last = bool(_END_OF_EVENTS.fullmatch(rest, position))
            yield {"events": events, "fragment": not is_last}
            if is_last:
                break
            if rest.endswith(b"\n") or not (more := stream.readline(limit)):
                raise ValueError
            rest = rest[position:] + more


def _answered(reply: Json) -> Json:
    """In a stream, an error is an object of its own."""
    error = reply["error"] if isinstance(reply.get("error"), dict) else reply
    if "message" in error:
        raise Unreachable(f"etcd refuses: {error['message'][:200]}")
    return reply
