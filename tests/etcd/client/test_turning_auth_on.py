"""A new member applies the whole log at once, and writes its buffer out at any point of it."""

from contextlib import asynccontextmanager

import pytest

from reconciler.etcd.actions.commands import SetRootPassword
from reconciler.etcd.client.endpoint import MemberEndpoint
from reconciler.etcd.client.gateway import connect
from reconciler.etcd.state.facts import Passwords
from testbed import etcd_releases
from tests.support import local_etcd
from tests.support.etcd import VERSIONS
from tests.support.waiting import DEADLINE


class Loopback:
    @asynccontextmanager
    async def dial(self, pod, port):
        yield "127.0.0.1", port


class Flushing:
    """A gateway that has etcd write its buffer out before one of the calls."""

    def __init__(self, gateway, place):
        self._gateway, self._place, self.calls = gateway, place, 0

    async def call(self, path, body=None):
        if self.calls == self._place:
            # Every deletion does that.
            await self._gateway.call("auth/role/add", {"name": "passing"})
            await self._gateway.call("auth/role/delete", {"role": "passing"})
        self.calls += 1
        return await self._gateway.call(path, body)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("place", range(1, 5))
async def test_root_may_write_just_after_the_first_user_is_added(tmp_path, version, place):
    program = etcd_releases.available()[version] / "etcd"
    with local_etcd.running(program, tmp_path / "data", "--backend-batch-interval=1h") as port:
        endpoint = MemberEndpoint({"metadata": {"uid": tmp_path}}, "", Passwords("secret"), port=port)
        step = SetRootPassword(reason="", message="", endpoint=endpoint, store=None, turns_auth_on=True)
        async with connect(Loopback(), endpoint, DEADLINE) as gateway:
            await step.send(flushing := Flushing(gateway, place))
            assert flushing.calls == 5
            await gateway.call("auth/user/add", {"name": "app", "password": "other"})
            assert (await gateway.call("kv/put", {"key": "AA=="}))["header"]["revision"] == "2"
