"""The steps that change etcd's users. What a cut-off one leaves, the next reading recognises as ours."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.driver import Cluster
from reconciler.etcd.actions.commands import Command
from reconciler.etcd.state.users import ROLE_PREFIX, Permission, User
from reconciler.manifests.objects import Manifest

if TYPE_CHECKING:
    from reconciler.etcd.client.gateway import Gateway

Call = tuple[str, Manifest]


@dataclass(frozen=True, kw_only=True)
class ChangeUser(Command):
    name: str
    seen: User
    # `User()` deletes it.
    wanted: User
    password: str = field(repr=False)

    async def carry_out(self, cluster: Cluster) -> None:
        from reconciler.etcd.client.users import forget_users

        forget_users(self.endpoint)
        await super().carry_out(cluster)

    async def send(self, gateway: "Gateway") -> None:
        for path, body in self.calls():
            await gateway.call(f"auth/{path}", body)

    def calls(self) -> Iterator[Call]:
        name, role, seen = self.name, ROLE_PREFIX + self.name, self.seen
        if self.wanted.permissions is None:
            yield from [("user/delete", {"name": name})] * (seen.roles is not None)
            yield from [("role/delete", {"role": role})] * (seen.permissions is not None)
            return
        # First, so that it fails if someone else has made such a user meanwhile.
        if not seen.has_password:
            yield (
                "user/add" if seen.roles is None else "user/changepw",
                {"name": name, "password": self.password},
            )
        if seen.permissions is None:
            yield "role/add", {"name": role}
        yield from _permission_calls(role, seen.permissions or frozenset(), self.wanted.permissions)
        if role not in (seen.roles or ()):
            yield "user/grant", {"user": name, "role": role}
        for other in sorted((seen.roles or frozenset()) - {role}):
            yield "user/revoke", {"name": name, "role": other}


def _permission_calls(
    role: str, seen: frozenset[Permission], wanted: frozenset[Permission]
) -> Iterator[Call]:
    """A grant replaces the type of its range, so going from read to readWrite refuses no read meanwhile."""
    ranges, wanted_ranges = [item[:2] for item in seen], {item[:2] for item in wanted}
    # etcd can hold a range twice, and then only revoking it clears both.
    revoked = {item for item in ranges if item not in wanted_ranges or ranges.count(item) > 1}
    for key, range_end in sorted(revoked):
        yield "role/revoke", {"role": role, **_range(key, range_end)}
    for item in sorted(wanted):
        if item not in seen or item[:2] in revoked:
            yield "role/grant", {"name": role, "perm": {"permType": item.type, **_range(*item[:2])}}


def _range(key: bytes, range_end: bytes) -> Mapping[str, str]:
    return {"key": base64.b64encode(key).decode(), "range_end": base64.b64encode(range_end).decode()}
