"""Seeded histories of the real steps for users: edits, drift, restores, and crashes between requests."""

import base64
import random
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from math import inf

import pytest

from reconciler.driver import NotYet
from reconciler.etcd.actions.users import ChangeUser
from reconciler.etcd.client import users as reading
from reconciler.etcd.simulation.model import settled
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.users import ROLE_PREFIX, User, declared_users, read_user_secrets
from reconciler.etcd.steps import users
from reconciler.etcd.steps.leadership import leader_endpoint
from tests.etcd.access.test_user_steps import KNOWS_USERS
from tests.etcd.simulation.history import PACK
from tests.support.etcd import etcd_cluster
from tests.support.packs import admitted
from tests.support.secret_store import SecretStore

RESOURCE = admitted(PACK, etcd_cluster(size=1, auth={"rootSecret": "root"}))
NAMES, PREFIXES = ["shop", "carts", "by-hand"], ["/a", "/b", "/c"]
BY_HAND = {"password": "its own", "roles": {"other"}}


class AuthStore:
    """etcd's users and roles, behind its gateway."""

    def __init__(self):
        self.users, self.roles = {"by-hand": deepcopy(BY_HAND)}, {"other": {}}
        self.requests_left = inf

    async def token_for(self, name, password):
        return self.users[name]["password"] == password

    async def call(self, path, body=None):
        self.requests_left -= 1
        if self.requests_left < 0:
            raise NotYet("cut off")
        try:
            return getattr(self, path.removeprefix("auth/").replace("/", "_"))(**body or {}) or {}
        except KeyError as error:
            raise NotYet(f"{error} is not found") from None

    def status(self):
        return {"authRevision": repr((self.users, self.roles))}

    def user_list(self):
        return {"users": list(self.users)}

    def role_list(self):
        return {"roles": list(self.roles)}

    def user_get(self, name):
        return {"roles": self.users[name]["roles"]}

    def role_get(self, role):
        return {"perm": list(self.roles[role].values())}

    def user_add(self, name, password):
        if name in self.users:
            raise NotYet("user name already exists")
        self.users[name] = {"password": password, "roles": set()}

    def user_changepw(self, name, password):
        self.users[name]["password"] = password

    def user_delete(self, name):
        del self.users[name]

    def user_grant(self, user, role):
        self.role_get(role)
        self.users[user]["roles"].add(role)

    def user_revoke(self, name, role):
        self.users[name]["roles"].remove(role)

    def role_add(self, name):
        if name in self.roles:
            raise NotYet("role name already exists")
        self.roles[name] = {}

    def role_delete(self, role):
        del self.roles[role]
        for user in self.users.values():
            user["roles"].discard(role)

    def role_grant(self, name, perm):
        self.roles[name][perm["key"]] = perm

    def role_revoke(self, role, key, range_end):
        del self.roles[role][key]

    def rights(self, name):
        roles = self.users.get(name, {}).get("roles", ())
        granted = (item for role in roles for item in self.roles[role].values())
        return {(base64.b64decode(item["key"]), item["permType"]) for item in granted}


class History:
    def __init__(self, seed):
        self.random, self.etcd, self.secrets = random.Random(seed), AuthStore(), SecretStore()
        self.resource, self.backup = RESOURCE, AuthStore()

    def change(self, **fields):
        self.resource = replace(self.resource, manifest=self.resource.manifest | fields)

    def wanted_rights(self, name):
        user = declared_users(self.resource).get(name, User())
        return {(item.key, item.type) for item in user.permissions or ()}

    async def run_a_pass(self, requests=inf):
        """Returns whether there was a step."""
        held, facts = await read_user_secrets(self.resource, self.secrets), settled(self.resource)
        self.etcd.requests_left = inf
        endpoint = leader_endpoint(ClusterState(self.resource, facts))
        listed = await reading.read_users(self.etcd, endpoint, {name: held[name].password for name in held})
        state = ClusterState(self.resource, replace(facts, users=listed, user_secrets=held))
        self.change(status={"users": users.in_status(state)})
        if (step := next(filter(None, users.steps(state, KNOWS_USERS)), None)) is None:
            return False
        before, self.etcd.requests_left = {name: self.etcd.rights(name) for name in NAMES}, requests
        with suppress(NotYet):
            await (step.send(self.etcd) if isinstance(step, ChangeUser) else step.take(self.secrets))
        assert self.etcd.users.get("by-hand") == BY_HAND, "it changed a user that is not ours"
        for name in NAMES:
            assert self.etcd.rights(name) <= before[name] | self.wanted_rights(name), (
                "it gave undeclared rights"
            )
        return True

    def edit(self):
        def some(choices):
            return self.random.sample(choices, self.random.randrange(len(choices) + 1))

        declared = [
            {"name": name, "read": some(PREFIXES), "readWrite": some(PREFIXES)} for name in some(NAMES)
        ]
        self.change(spec=self.resource.spec | {"auth": {"rootSecret": "root", "users": declared}})

    def drift(self):
        """Never both the role and the password, after which nothing shows that a user is ours."""
        etcd, name = self.etcd, self.random.choice(NAMES[:2])
        role, extra = ROLE_PREFIX + name, {"key": "L3g=", "range_end": "L3k=", "permType": "WRITE"}
        if name in etcd.users and role in etcd.roles:
            self.random.choice(
                [
                    lambda: etcd.user_delete(name),
                    lambda: etcd.user_changepw(name, "changed"),
                    lambda: etcd.user_grant(name, "other"),
                    lambda: etcd.role_grant(role, extra),
                    lambda: etcd.users[name]["roles"].clear(),
                    lambda: self.secrets.by_name.pop(f"demo-user-{name}", None),
                ]
            )()

    async def live(self):
        for roll in (self.random.random() for _ in range(40)):
            if roll < 0.65:
                await self.run_a_pass(self.random.choice([0, 1, 2, 3, inf, inf]))
            elif roll < 0.8:
                self.edit()
            elif roll < 0.94:
                self.drift()
            elif roll < 0.97:
                await self.settle()
                self.backup = deepcopy(self.etcd)
            else:
                self.etcd = deepcopy(self.backup)
        await self.settle()

    async def settle(self):
        for _ in range(30):
            if not await self.run_a_pass():
                break
        else:
            raise AssertionError("it does not settle")
        ours = declared_users(self.resource).keys() - {"by-hand"}
        assert self.etcd.users.keys() == {*ours, "by-hand"}
        for name in ours:
            assert self.etcd.rights(name) == self.wanted_rights(name)
            assert self.etcd.users[name]["password"] == self.secrets.text(f"demo-user-{name}", "password")


@pytest.fixture(autouse=True)
def _connect_to_the_model(monkeypatch):
    @asynccontextmanager
    async def connect(etcd, *_):
        yield etcd

    monkeypatch.setattr(reading, "connect", connect)


@pytest.mark.slow
async def test_users_end_as_declared_never_get_other_rights_and_those_made_by_hand_stay():
    for seed in range(300):
        await History(seed).live()


async def test_it_finds_a_driver_that_takes_every_user_for_its_own(monkeypatch):
    async def live_through_some():
        for seed in range(20):
            await History(seed).live()

    monkeypatch.setattr(User, "is_foreign", False)
    with pytest.raises(AssertionError, match="a user that is not ours"):
        await live_through_some()
