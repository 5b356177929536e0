import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from reconciler.driver import Unreachable
from reconciler.etcd.client import queries
from reconciler.etcd.client.endpoint import MemberEndpoint
from reconciler.etcd.state.facts import Answer, Passwords
from tests.support.waiting import DEADLINE

REPLY = {"header": {"cluster_id": "10", "member_id": "11"}, "version": "3.5.30", "members": []}


class SlowRoute:
    """A cluster whose way to a healthy member takes longer than an unready pod is given."""

    @asynccontextmanager
    async def dial(self, pod, port):
        async def reply(request):
            return web.json_response(REPLY)

        await asyncio.sleep(0.2)
        async with RawTestServer(reply) as server:
            yield server.host, server.port


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setattr(queries, "_ANSWER_SECONDS", 0.05)
    monkeypatch.setattr(queries, "_READY_ANSWER_SECONDS", DEADLINE)

    def ask(readiness):
        pod = {"metadata": {"uid": "1"}, "status": {"conditions": [{"type": "Ready", "status": readiness}]}}
        endpoint = MemberEndpoint(pod, "demo-0", Passwords())
        return asyncio.run(queries.ask(SlowRoute(), endpoint, for_certificate=False))

    return ask


def test_a_late_answer_from_a_ready_pod_still_counts(ask):
    assert ask("True").member_id == "b"


@pytest.mark.parametrize("readiness", ["False", "Unknown"])
def test_a_pod_that_is_not_ready_does_not_hold_up_the_pass(ask, readiness):
    with pytest.raises(Unreachable, match=r"no answer within 0\.05 s"):
        ask(readiness)


class Scripted:
    """A cluster whose member gives these statuses in turn, as (member ID, revision, applied index)."""

    def __init__(self, statuses):
        self._statuses = iter(statuses)

    @asynccontextmanager
    async def dial(self, pod, port):
        async def reply(request):
            member, revision, index = next(self._statuses)
            header = REPLY["header"] | {"member_id": member, "revision": revision}
            return web.json_response(REPLY | {"header": header, "raftAppliedIndex": index})

        async with RawTestServer(reply) as server:
            yield server.host, server.port


@pytest.mark.parametrize(
    ("statuses", "revision"),
    [
        ([("11", 5, 20), ("11", 6, 20)], 6),
        # It may have reached the index just after it read its revision.
        ([("11", 5, 19), ("11", 5, 20)], None),
        ([("12", 5, 20), ("12", 5, 20)], None),
        ([("11", 5, 20)], None),
    ],
)
async def test_a_revision_counts_only_if_that_member_had_reached_the_index_before(statuses, revision):
    endpoint = MemberEndpoint({"metadata": {"uid": "1"}}, "demo-0", Passwords())
    earlier = Answer("a", "b", "3.5.30", "b", None)
    assert await queries.revision_after(Scripted(statuses), endpoint, earlier, 20) == revision
