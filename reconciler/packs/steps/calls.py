"""What probes and steps have in common: a command in a pod, or an HTTP request."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from reconciler.manifests.objects import Json, Manifest, Schema, canonical
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.documents import parse_settings
from reconciler.packs.definition import Capability
from reconciler.packs.templating.pending import has_unknown_part

_PORTS = {"http": 80, "https": 443}
_TLS_FIELDS = ("ca", "serverName", "cert", "key")


@cache
def schema_of(what: str) -> Schema:
    """Of a `probe` or a `step`."""
    file = Path(__file__).with_name("format.yaml")
    schema: Schema = parse_settings(file.read_bytes(), file.name).value[what]
    return schema


@dataclass(frozen=True)
class Exec:
    command: tuple[str, ...]
    stdin: str | None = field(repr=False)


@dataclass(frozen=True)
class Tls:
    ca: str | None
    server_name: str | None
    # The certificate and its key, in PEM.
    key_pair: str | None = field(repr=False)


@dataclass(frozen=True)
class Http:
    method: str
    # Empty for a request to a pod, which has the next two instead.
    url: str
    port: int
    path: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    body: bytes | None = field(repr=False)
    # None for plain HTTP.
    tls: Tls | None


Call = Exec | Http


def host_and_port(url: str) -> str:
    """As `--allow-host` gives it. Raises ValueError."""
    parts = urlsplit(url)
    # Libraries disagree on where the host of an odd URL ends, so only plain ones pass.
    if parts.scheme not in _PORTS or not re.fullmatch(
        r"([\w.-]+|\[[\da-f:]+\])(:\d+)?", parts.netloc, re.A | re.I
    ):
        raise ValueError("must be http://HOST or https://HOST, with a port and a path if needed, and no user")
    if re.search(r"[\0- \x7f\\]", url):
        raise ValueError("must have no space, backslash or control character: use the urlencode filter")
    host = str(parts.hostname)
    return (
        f"{f'[{host}]' if ':' in host else host}:{_PORTS[parts.scheme] if parts.port is None else parts.port}"
    )


def why_not_allowed(call: Call | None, allowed_hosts: Collection[str]) -> str | None:
    if not (isinstance(call, Http) and call.url):
        return None
    try:
        host = host_and_port(call.url)
    except ValueError:
        return "its url is not valid"
    if host in allowed_hosts:
        return None
    return f"{host} is not an allowed host: add --allow-host {host} to the reconciler's flags"


def call_in(fields: Manifest, default_method: str) -> Call:
    """`fields` is a probe or a step that has been checked."""
    if command := fields.get("exec"):
        return Exec(tuple(map(str, command["command"])), command.get("stdin"))
    http = fields["http"]
    headers, body = {key: str(value) for key, value in http.get("headers", {}).items()}, http.get("body")
    if not isinstance(body, str | None) and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json"
    key_pair = f"{http['cert']}\n{http['key']}" if "cert" in http else None
    return Http(
        method=http.get("method", default_method),
        url=http.get("url", ""),
        port=http.get("port", 0),
        path=http.get("path", "/"),
        headers=tuple(headers.items()),
        body=None if body is None else body.encode() if isinstance(body, str) else canonical(body),
        tls=Tls(http.get("ca"), http.get("serverName"), key_pair) if _is_https(http) else None,
    )


def check_call(fields: Manifest, uses: Collection[Capability]) -> Iterator[Problem]:
    for capability in Capability:
        if capability in fields and capability not in uses:
            yield Problem(
                f"the pack may not do this: add {capability} to uses in pack.yaml", (capability.value,)
            )
    for path, message in _http_mistakes(fields["http"]) if "http" in fields else ():
        yield Problem(message, ("http", *path))


def logged_parts(fields: Manifest) -> Mapping[FieldPath, Json]:
    """What the API server's audit log, or an HTTP server's log, would show."""
    places = (("exec", "command"), ("http", "url"), ("http", "path"))
    return {(kind, key): fields[kind].get(key) for kind, key in places if kind in fields}


def _is_https(http: Manifest) -> bool:
    return http.get("scheme") == "https" or http.get("url", "").lower().startswith("https:")


def _http_mistakes(http: Manifest) -> Iterator[tuple[FieldPath, str]]:
    if "url" in http:
        yield from (
            ((key,), "does not go with url: remove it") for key in ("pod", "path", "scheme") if key in http
        )
        try:
            # In a preview, a part of it may come from an object that is not in the files.
            if not has_unknown_part(http["url"]):
                host_and_port(http["url"])
        except ValueError as error:
            # The library's own words, as for a port that is too large, may quote the URL.
            yield ("url",), str(error) if str(error).startswith("must") else "has no valid host and port"
    if not _is_https(http):
        yield from (
            ((key,), "is only for HTTPS: use that, or remove it") for key in _TLS_FIELDS if key in http
        )
    if ("cert" in http) != ("key" in http):
        yield (), "give both cert and key, or neither"
    for name, value in http.get("headers", {}).items():
        if not re.fullmatch(r"[\w-]+", name, re.A) or re.search(r"[\0-\x1f\x7f]", str(value)):
            yield ("headers", name), "must be a header's name and one line: trim a value from a Secret"
