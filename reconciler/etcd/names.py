"""The names and ports of a cluster's parts."""

import ipaddress
import re
from collections.abc import Iterable

from reconciler.driver import Resource

CLIENT_PORT = 2379
PEER_PORT = 2380
METRICS_PORT = 2381
MAX_SIZE = 9
_URL = re.compile(r"https?://(?:([A-Za-z0-9][A-Za-z0-9._-]{0,252})|\[([0-9A-Fa-f:.]{2,45})\]):([0-9]{1,5})")


def owner_name(resource: Resource) -> str:
    return f"{resource.namespace}/{resource.name}"


def pod_name(resource: Resource, ordinal: int) -> str:
    return f"{resource.name}-{ordinal}"


def pod_names(resource: Resource, ordinals: Iterable[int]) -> str:
    return ", ".join(pod_name(resource, ordinal) for ordinal in sorted(ordinals))


def claim_name(resource: Resource, ordinal: int) -> str:
    return f"etcd-data-{pod_name(resource, ordinal)}"


def host_name(resource: Resource, ordinal: int) -> str:
    """Omits the cluster domain: etcd stores this name in its peer URLs, so no setting may change it."""
    return f"{pod_name(resource, ordinal)}.{resource.name}.{resource.namespace}.svc"


def peer_url(resource: Resource, ordinal: int, is_tls: bool = False) -> str:
    return f"{'https' if is_tls else 'http'}://{host_name(resource, ordinal)}:{PEER_PORT}"


def client_url(resource: Resource, is_tls: bool) -> str:
    return f"{'https' if is_tls else 'http'}://{resource.name}-client.{resource.namespace}.svc:{CLIENT_PORT}"


def advertised_hosts(resource: Resource, size: int = MAX_SIZE) -> tuple[list[str], list[str]]:
    """The names and the IP addresses in spec.advertiseClientURLs, for so many members."""
    hosts = dict.fromkeys(
        url.partition("://")[2].rpartition(":")[0].replace("{member}", pod_name(resource, ordinal))
        for url in resource.spec.get("advertiseClientURLs", ())
        for ordinal in range(size)
    )
    addresses = [host for host in hosts if is_ip_address(host)]
    return [host for host in hosts if host not in addresses], addresses


def is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def ordinal_at(resource: Resource, url: str) -> int | None:
    """None for a peer URL that is not one of this resource's."""
    digits = url.partition("://")[2].partition(".")[0].removeprefix(f"{resource.name}-")
    is_ours = digits.isdecimal() and url == peer_url(resource, int(digits), url.startswith("https"))
    return int(digits) if is_ours else None


def address_in(url: str) -> tuple[str, int] | None:
    """The host and the port. None unless the URL has only those and a scheme."""
    match = _URL.fullmatch(url)
    return (match[1] or match[2], int(match[3])) if match and 0 < int(match[3]) < 1 << 16 else None


def pod_at(resource: Resource, url: str) -> str | None:
    """The pod that an endpoint in spec.join names. None if the URL leads to another namespace."""
    labels = (address_in(url) or ("", 0))[0].split(".")
    is_elsewhere = labels[3:4] in ([], ["svc"]) and labels[2:3] not in ([], [resource.namespace])
    return None if is_elsewhere else labels[0] or None


def password_store_name(resource: Resource) -> str:
    return f"{resource.name}-auth-in-use"
