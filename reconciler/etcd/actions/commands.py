"""The steps that change etcd. Each names its members by ID, so a late or repeated one is harmless."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from reconciler.driver import Cluster, NotYet, Unreachable
from reconciler.etcd.actions.objects import SecretWrite, Step
from reconciler.etcd.client.endpoint import LOCAL_READ, MemberEndpoint
from reconciler.etcd.state.claims import Volume
from reconciler.etcd.state.records import DefragAttempt, Defragmentation
from reconciler.manifests.objects import Manifest

if TYPE_CHECKING:
    from reconciler.etcd.client.gateway import Gateway

_COMMAND_SECONDS = 10
# etcd keeps defragmenting after its client disconnects, so a short wait frees the worker for other resources.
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
    endpoint: MemberEndpoint

    async def carry_out(self, cluster: Cluster) -> None:
        async with self.connected(cluster) as gateway:
            await self.send(gateway)

    @asynccontextmanager
    async def connected(self, cluster: Cluster) -> AsyncIterator["Gateway"]:
        # Imported on use, as offline commands must not load aiohttp.
        from reconciler.etcd.client.gateway import connect

        async with connect(cluster, self.endpoint, _COMMAND_SECONDS) as gateway:
            status = await gateway.call("maintenance/status")
            if status["header"]["member_id"] != _decimal(self.endpoint.member_id or "0"):
                raise Unreachable("another member answered")
            yield gateway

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
    # Negative for an old member.
    ordinal: int
    member_id: str

    async def send(self, gateway: "Gateway") -> None:
        await gateway.call("cluster/member/remove", {"ID": _decimal(self.member_id)})


@dataclass(frozen=True, kw_only=True)
class MoveLeader(Command):
    member_id: str
    # The step that this move prepares for. If safety would refuse that step, it refuses the move too.
    prepares: Step | None = None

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
    attempt: DefragAttempt
    revision: int
    drops_history: bool

    async def carry_out(self, cluster: Cluster) -> None:
        """Records the attempt on the claim before sending it, so that no crash can hide a failure."""
        before, claim = self.volume.defragmentation, self.volume.claim
        sent = Defragmentation(self.attempt.time, self.revision)
        try:
            await super().carry_out(cluster)
        except NotYet:
            # Record the time, or a compaction that etcd refuses would be retried in every pass.
            await _note(cluster, claim, sent)
            raise
        claim = await _note(cluster, claim, replace(before, attempt=self.attempt))
        try:
            async with self.connected(cluster) as gateway:
                outcome = replace(sent, attempt=self.attempt)
                with suppress(TimeoutError):
                    await asyncio.wait_for(gateway.call("maintenance/defragment"), _DEFRAGMENT_SECONDS)
                    outcome = sent
        except NotYet as error:
            await _note(
                cluster, claim, replace(sent, failure=str(error), failed_at_capacity=self.volume.capacity)
            )
            raise
        await _note(cluster, claim, outcome)

    async def send(self, gateway: "Gateway") -> None:
        """Compacts if asked, and logs in now, so that a login does not use up the wait for the defragment."""
        if self.drops_history:
            body = {"revision": str(self.revision), "physical": True}
            await _call_unless(gateway, "has been compacted", "kv/compaction", body)
        await gateway.call("kv/range", LOCAL_READ)


async def _note(cluster: Cluster, claim: Manifest, defragmentation: Defragmentation) -> Manifest:
    return await cluster.patch(claim, {"metadata": {"annotations": defragmentation.annotations()}})


@dataclass(frozen=True, kw_only=True)
class SetRootPassword(Command):
    store: SecretWrite
    turns_auth_on: bool

    async def carry_out(self, cluster: Cluster) -> None:
        """The new password is stored before etcd has it, so no crash can lock the driver out."""
        passwords = self.endpoint.passwords
        tried = json.dumps([*dict.fromkeys([passwords.wanted, *(passwords.tried or ())])][:_MAX_TRIED])
        stored = await replace(self.store, make_entries=lambda: {"tried": tried}, annotations={}).carry_out(
            cluster
        )
        await super().carry_out(cluster)
        await replace(self.store, seen=stored).carry_out(cluster)

    async def send(self, gateway: "Gateway") -> None:
        root = {"name": "root", "password": self.endpoint.passwords.wanted}
        await _call_unless(gateway, "already exists", "auth/user/add", root)
        if self.turns_auth_on:
            await _call_unless(gateway, "already exists", "auth/role/add", {"name": "root"})
            await gateway.call("auth/user/grant", {"user": "root", "role": "root"})
        # Only after the grant, as etcd 3.5 can read a replaced record of a user from its buffer.
        # A new member that finds root without its role skips writes as it replays the log.
        await gateway.call("auth/user/changepw", root)
        if self.turns_auth_on:
            await gateway.call("auth/enable")


@dataclass(frozen=True, kw_only=True)
class DisableAuth(Command):
    store: Manifest

    async def carry_out(self, cluster: Cluster) -> None:
        await super().carry_out(cluster)
        await cluster.delete(self.store)

    async def send(self, gateway: "Gateway") -> None:
        await _call_unless(gateway, "not enabled", "auth/disable", {})
