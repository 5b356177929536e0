"""spec.auth.users, what etcd has of them, and their Secrets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.driver import Cluster, Resource
from reconciler.etcd.state.records import PREFIX
from reconciler.etcd.state.secrets import find_secret, own_secrets
from reconciler.manifests.objects import Manifest, annotation, dig
from reconciler.manifests.secrets import text_in

# Each user gets a role of its own. That marks it as ours, also in a restored snapshot.
ROLE_PREFIX = "template-reconciler:"
# On a user's Secret, its name.
USER = PREFIX + "user"
# bcrypt takes no more.
MAX_PASSWORD_BYTES = 72


class Permission(NamedTuple):
    key: bytes
    range_end: bytes
    # READ, WRITE or READWRITE.
    type: str

    @classmethod
    def for_prefix(cls, prefix: str, type_: str) -> "Permission":
        key = prefix.encode()  # UTF-8 has no byte 0xff, so the last one can be raised
        return cls(key, key[:-1] + bytes([key[-1] + 1]), type_)


@dataclass(frozen=True)
class User:
    """What etcd has under one name."""

    # None if there is no such user.
    roles: frozenset[str] | None = None
    # Those of the role that is named after it. None if there is no such role.
    permissions: frozenset[Permission] | None = None
    # The password in its Secret is the one in force.
    has_password: bool = False

    @property
    def is_ours(self) -> bool:
        return self.permissions is not None or self.has_password

    @property
    def is_foreign(self) -> bool:
        return self.roles is not None and not self.is_ours


@dataclass(frozen=True, repr=False)
class UserSecrets:
    # What applications mount.
    published: Manifest | None
    # cert-manager's.
    issued: Manifest | None = None
    # `published` has the right name, but the driver did not make it for this resource.
    is_foreign: bool = False

    @property
    def own(self) -> Manifest | None:
        return None if self.is_foreign else self.published

    @property
    def password(self) -> str:
        return text_in(self.own, "password")

    @property
    def is_password_too_long(self) -> bool:
        return len(self.password.encode()) > MAX_PASSWORD_BYTES


def declared_users(resource: Resource) -> dict[str, User]:
    users = {}
    for entry in dig(resource.spec, "auth", "users", default=()):
        types = dict.fromkeys(entry.get("read", ()), "READ") | dict.fromkeys(
            entry.get("readWrite", ()), "READWRITE"
        )
        permissions = frozenset(Permission.for_prefix(*pair) for pair in types.items())
        users[entry["name"]] = User(frozenset([ROLE_PREFIX + entry["name"]]), permissions, has_password=True)
    return users


def secret_name(resource: Resource, user: str) -> str:
    return f"{resource.name}-user-{user}"


def issued_name(resource: Resource, user: str) -> str:
    return f"{resource.name}-issued-user-{user}"


async def read_user_secrets(resource: Resource, cluster: Cluster) -> Mapping[str, UserSecrets]:
    """Of the declared users, and of those that are declared no more."""
    found = {
        user: UserSecrets(secret)
        for secret in own_secrets(cluster)
        if (user := annotation(secret, USER)) and secret["metadata"]["name"] == secret_name(resource, user)
    }
    uses_cert_manager = dig(resource.spec, "tls", "provider") == "cert-manager"
    for user in declared_users(resource):
        is_own = user in found
        published = (
            found[user].published if is_own else await find_secret(cluster, secret_name(resource, user))
        )
        issued = await find_secret(cluster, issued_name(resource, user)) if uses_cert_manager else None
        found[user] = UserSecrets(published, issued, is_foreign=bool(published) and not is_own)
    return found
