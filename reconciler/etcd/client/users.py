"""Reads etcd's users and roles."""

import base64
import time
from collections.abc import Mapping
from contextlib import suppress

from reconciler.driver import Cluster
from reconciler.etcd.client.endpoint import MemberEndpoint
from reconciler.etcd.client.gateway import Gateway, Refused, connect
from reconciler.etcd.state.users import ROLE_PREFIX, Permission, User
from reconciler.manifests.objects import Json, digest

_SECONDS = 6
# Checking a password costs etcd a bcrypt, so users are read again only when something has changed.
# By pod UID, a digest of what the reading depends on, and the reading.
_READINGS: dict[str, tuple[str, Mapping[str, User]]] = {}
_MAX_READINGS = 10_000
# For etcd 3.4, which does not tell of changes.
_REREAD_SECONDS = 60


async def read_users(
    cluster: Cluster, endpoint: MemberEndpoint, passwords: Mapping[str, str]
) -> Mapping[str, User]:
    """The users in `passwords`, and all that have a role of ours. Raises Unreachable or Refused."""
    pod = endpoint.pod["metadata"]["uid"]
    async with connect(cluster, endpoint, _SECONDS) as gateway:
        version = digest([await _auth_revision(gateway), passwords])
        if (known := _READINGS.get(pod)) and known[0] == version:
            return known[1]
        existing = (await gateway.call("auth/user/list")).get("users", ())
        roles = (await gateway.call("auth/role/list")).get("roles", ())
    marked = {role.removeprefix(ROLE_PREFIX) for role in roles if role.startswith(ROLE_PREFIX)} - {"root"}
    users = {}
    for name in sorted(marked | passwords.keys()):
        async with connect(cluster, endpoint, _SECONDS) as gateway:
            users[name] = User(
                await _roles(gateway, name) if name in existing else None,
                await _permissions(gateway, name) if name in marked else None,
                name in existing and await _accepts(gateway, name, passwords.get(name)),
            )
    if len(_READINGS) > _MAX_READINGS:
        _READINGS.clear()
    _READINGS[pod] = version, users
    return users


def forget_users(endpoint: MemberEndpoint) -> None:
    _READINGS.pop(endpoint.pod["metadata"]["uid"], None)


async def _auth_revision(gateway: Gateway) -> Json:
    with suppress(Refused, ValueError):
        return await gateway.call("auth/status") | {"header": None}
    return time.monotonic() // _REREAD_SECONDS


async def _roles(gateway: Gateway, name: str) -> frozenset[str]:
    return frozenset((await gateway.call("auth/user/get", {"name": name})).get("roles", ()))


async def _permissions(gateway: Gateway, name: str) -> frozenset[Permission]:
    role = await gateway.call("auth/role/get", {"role": ROLE_PREFIX + name})
    return frozenset(
        Permission(
            base64.b64decode(item.get("key", "")),
            base64.b64decode(item.get("range_end", "")),
            item.get("permType", "READ"),
        )
        for item in role.get("perm", ())
    )


async def _accepts(gateway: Gateway, name: str, password: str | None) -> bool:
    return bool(password and await gateway.token_for(name, password))
