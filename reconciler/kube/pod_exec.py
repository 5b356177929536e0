"""Runs a command in a pod, through the API server."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import aiohttp
import orjson

from reconciler.kube.transport import Transport
from reconciler.manifests.objects import Key, dig

_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = b"\0", b"\1", b"\2", b"\3", b"\xff"
_SHELLS = ("sh", "ash", "dash", "bash")


class Completed(NamedTuple):
    # Why the command failed, such as its exit status.
    failure: str | None
    # Each is cut off just past the limit.
    stdout: bytes
    stderr: bytes


async def connect(
    transport: Transport, pod: Key, container: str, command: Sequence[str], *, has_stdin: bool
) -> aiohttp.ClientWebSocketResponse:
    """This starts the command. Raises ApiError."""
    query = [
        ("container", container),
        ("stdout", "true"),
        ("stderr", "true"),
        ("stdin", str(has_stdin).lower()),
    ]
    query += [("command", word) for word in (_keeping_input_open(command) if has_stdin else command)]
    # Only v5, from Kubernetes 1.30 on, can tell the command that its input has ended.
    protocol = f"v{5 if has_stdin else 4}.channel.k8s.io"
    return await transport.websocket("/api/v1/namespaces/{}/pods/{}/exec".format(*pod), query, protocol)


def _keeping_input_open(command: Sequence[str]) -> list[str]:
    """containerd drops the rest of a command's input once its stdout or stderr closes, and reports success.

    A shell replaces itself with a script's last command, so `cat >file` closes stdout. With a trap it stays.
    """
    words = list(command)
    if PurePosixPath(words[0]).name in _SHELLS:
        for index in range(2, len(words)):
            if re.fullmatch("-[a-z]*c[a-z]*", words[index - 1]):
                words[index] = f"trap : EXIT; {words[index]}"
                break
    return words


async def converse(socket: aiohttp.ClientWebSocketResponse, stdin: bytes | None, limit: int) -> Completed:
    """Raises ConnectionError if the command's end is not reported."""
    if stdin is not None:
        await socket.send_bytes(_STDIN + stdin)
        await socket.send_bytes(_CLOSE + _STDIN)
    received = {_STDOUT: b"", _STDERR: b"", _STATUS: b""}
    async for message in socket:
        if message.type is aiohttp.WSMsgType.BINARY and (channel := message.data[:1]) in received:
            # The status is the server's own, and cannot be parsed once it is cut.
            end = None if channel == _STATUS else limit + 1
            received[channel] = (received[channel] + message.data[1:])[:end]
    try:
        status = orjson.loads(received[_STATUS])
    except ValueError:
        raise ConnectionError from None
    if dig(status, "status") == "Success":
        return Completed(None, received[_STDOUT], received[_STDERR])
    codes = [
        item.get("message")
        for item in dig(status, "details", "causes", default=[])
        if item.get("reason") == "ExitCode"
    ]
    failure = (
        f"exit status {codes[0]}" if codes else str(dig(status, "message", default="it could not be run"))
    )
    return Completed(failure, received[_STDOUT], received[_STDERR])
