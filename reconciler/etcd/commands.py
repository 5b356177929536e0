"""The steps that change etcd. Each names its members by ID, so a late or repeated one is harmless."""

import asyncio
import json
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from reconciler.driver import Cluster, NotYet, Unreachable
from reconciler.etcd.actions import Step
from reconciler.etcd.doors import LOCAL_READ
from reconciler.etcd.facts import Door, Volume
from reconciler.etcd.records import PREFIX
from reconciler.etcd.secrets import SecretWrite
from reconciler.manifests.objects import Manifest

if TYPE_CHECKING:
    from reconciler.etcd.gateway import Gateway

_COMMAND_SECONDS = 10
# etcd goes on when its client has gone, so a long defragmentation holds no worker.
_DEFRAGMENT_SECONDS = 2
_MAX_TRIED = 10


def _decimal(member_id: str) -> str:
    return str(int(member_id, 16))


async def _call_unless(gateway: "Gateway", is_done_if: str, path: str, body: Manifest) -> None:
    try:
        await gateway.call(path, body)
    except NotYet as error:
        if is_done_if not in str(error):
            raise


@dataclass(frozen=True, kw_only=True)
class Command(Step):
    door: Door

    async def carry_out(self, cluster: Cluster) -> None:
        from reconciler.etcd.gateway import connect  # it imports aiohttp, which offline commands must not

        async with connect(cluster, self.door, _COMMAND_SECONDS) as gateway:
            status = await gateway.call("maintenance/status")
            if status["header"]["member_id"] != _decimal(self.door.member_id or "0"):
                raise Unreachable("another member answered")
            await self.send(gateway)

    @abstractmethod
    async def send(self, gateway: "Gateway") -> None: ...


@dataclass(frozen=True, kw_only=True)
class AddLearner(Command):
    ordinal: int
    peer_url: str

    async def send(self, gateway: "Gateway") -> None:
        await gateway.call("cluster/member/add", {"peerURLs": [self.peer_url], "isLearner": True})


@dataclass(frozen=True, kw_only=True)
class Promote(Command):
    member_id: str

    async def send(self, gateway: "Gateway") -> None:
        await gateway.call("cluster/member/promote", {"ID": _decimal(self.member_id)})


@dataclass(frozen=True, kw_only=True)
class RemoveMember(Command):
    member_id: str

    async def send(self, gateway: "Gateway") -> None:
        await gateway.call("cluster/member/remove", {"ID": _decimal(self.member_id)})


@dataclass(frozen=True, kw_only=True)
class MoveLeader(Command):
    member_id: str

    async def send(self, gateway: "Gateway") -> None:
        await gateway.call("maintenance/transfer-leadership", {"targetID": _decimal(self.member_id)})


@dataclass(frozen=True, kw_only=True)
class Disarm(Command):
    alarm: str

    async def send(self, gateway: "Gateway") -> None:
        for raised in (await gateway.call("maintenance/alarm", {"action": "GET"})).get("alarms", ()):
            if raised["alarm"] == self.alarm:
                await gateway.call("maintenance/alarm", raised | {"action": "DEACTIVATE"})


@dataclass(frozen=True, kw_only=True)
class Defragment(Command):
    volume: Volume
    now: float
    revision: int
    drops_history: bool

    async def carry_out(self, cluster: Cluster) -> None:
        try:
            await super().carry_out(cluster)
        except NotYet:
            # Or a run that fails, such as on a full disk, would block the member again and again.
            await self._note(cluster)
            raise
        await self._note(cluster)

    async def _note(self, cluster: Cluster) -> None:
        note = {PREFIX + "defragmented": f"{self.now:.0f},{self.revision}"}
        await cluster.patch(self.volume.claim, {"metadata": {"annotations": note}})

    async def send(self, gateway: "Gateway") -> None:
        if self.drops_history:
            body = {"revision": str(self.revision), "physical": True}
            await _call_unless(gateway, "has been compacted", "kv/compaction", body)
        # Any login comes first, so that the time that is waited is the defragmentation's own.
        await gateway.call("kv/range", LOCAL_READ)
        with suppress(TimeoutError):
            await asyncio.wait_for(gateway.call("maintenance/defragment"), _DEFRAGMENT_SECONDS)


@dataclass(frozen=True, kw_only=True)
class SetRootPassword(Command):
    store: SecretWrite
    turns_auth_on: bool

    async def carry_out(self, cluster: Cluster) -> None:
        """The new password is stored before etcd has it, so no crash can lock the driver out."""
        tried = json.dumps(
            [*dict.fromkeys([self.door.passwords.wanted, *self.door.passwords.tried])][:_MAX_TRIED]
        )
        stored = await replace(self.store, make_entries=lambda: {"tried": tried}, annotations={}).carry_out(
            cluster
        )
        await super().carry_out(cluster)
        await replace(self.store, seen=stored).carry_out(cluster)

    async def send(self, gateway: "Gateway") -> None:
        root = {"name": "root", "password": self.door.passwords.wanted}
        await _call_unless(gateway, "already exists", "auth/user/add", root)
        await gateway.call("auth/user/changepw", root)
        if self.turns_auth_on:
            await _call_unless(gateway, "already exists", "auth/role/add", {"name": "root"})
            await gateway.call("auth/user/grant", {"user": "root", "role": "root"})
            await gateway.call("auth/enable")


@dataclass(frozen=True, kw_only=True)
class DisableAuth(Command):
    store: Manifest

    async def carry_out(self, cluster: Cluster) -> None:
        await super().carry_out(cluster)
        await cluster.delete(self.store)

    async def send(self, gateway: "Gateway") -> None:
        await _call_unless(gateway, "not enabled", "auth/disable", {})
