"""Chooses the API server's proxy as kubectl does. Python's rules lack CIDRs and loopback."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from reconciler.kube.kubeconfig import Section
from reconciler.manifests.problems import InputError, Problem

_UNUSABLE = "must be the URL of an HTTP or HTTPS proxy, as SOCKS is not supported"


def proxy_for(cluster: Section) -> str | None:
    """No error repeats a proxy's URL, which may hold a password."""
    if proxy := str(cluster.fields.get("proxy-url", "")):
        if not _is_usable(proxy):
            raise cluster.error(_UNUSABLE, "proxy-url")
        return proxy
    server = urlsplit(cluster.fields["server"])
    name, default_port = ("HTTP_PROXY", 80) if server.scheme == "http" else ("HTTPS_PROXY", 443)
    proxy = _variable(name)
    if not proxy or _is_exempt(server.hostname or "", server.port or default_port):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _is_usable(proxy):
        raise InputError(Problem(f"{name} {_UNUSABLE}: change it, or add {server.hostname} to NO_PROXY"))
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_usable(proxy: str) -> bool:
    try:
        parts = urlsplit(proxy)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_exempt(host: str, port: int) -> bool:
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = filter(None, map(str.strip, _variable("NO_PROXY").lower().split(",")))
    return any(entry == "*" or _matches(entry, host, port) for entry in entries)


def _matches(entry: str, host: str, port: int) -> bool:
    address = _address(host)
    with suppress(ValueError):
        network = ipaddress.ip_network(entry, strict=False)
        return address is not None and address in network
    name, colon, wanted_port = entry.rpartition(":")
    if not colon:
        name = entry
    elif wanted_port != str(port):
        return False
    if address:
        return address == _address(name.strip("[]"))
    # "example.com" covers itself and its subdomains; ".example.com" and "*.example.com" only the latter.
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")
