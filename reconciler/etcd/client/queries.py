"""Read-only requests to a member: its status, member list, checksum, certificate and metrics."""

import asyncio
import re
import ssl
from contextlib import closing, suppress
from dataclasses import replace

import aiohttp

from reconciler.driver import Cluster, NotYet, Unreachable
from reconciler.etcd.client.endpoint import LOCAL_READ, MemberEndpoint, client_context
from reconciler.etcd.client.gateway import NEEDS_LOGIN, Gateway, Refused, address_of, connect, remember_token
from reconciler.etcd.names import CLIENT_PORT, METRICS_PORT
from reconciler.etcd.state.facts import Answer, Member, MemberMetrics
from reconciler.manifests.objects import Json, Manifest, condition

_ANSWER_SECONDS = 2
# As long as the kubelet waits before it takes a pod's readiness away. Until then a late answer is more
# likely the fault of the way there, such as a busy API server's port forwarding.
_READY_ANSWER_SECONDS = 6
_CHECKSUM_SECONDS = 30
_METRIC_PATTERNS = (
    r'etcd_server_id\{server_id="([0-9a-f]+)"\}',
    r"etcd_debugging_mvcc_current_revision (\S+)",
    r"etcd_server_has_leader (\d)",
)
_DEFRAGMENT_SECONDS = re.compile(
    r"(?m)^etcd_disk_backend_defrag_duration_seconds_sum (\d+(\.\d+)?(e[-+]\d+)?)\n"
)


async def ask(cluster: Cluster, endpoint: MemberEndpoint, *, for_certificate: bool) -> Answer:
    async with connect(cluster, endpoint, _seconds_for(endpoint)) as gateway:
        answer = _answer(await gateway.call("maintenance/status"))
        answer = replace(answer, members=await _members(gateway), is_auth_on=await is_auth_on(gateway))
    with suppress(Unreachable, Refused, OSError):
        if "CORRUPT" in answer.alarms:
            answer = replace(answer, checksum=await _checksum(cluster, endpoint))
        if for_certificate:
            answer = replace(answer, certificate=await _certificate(cluster, endpoint))
    return answer


async def with_defragment_seconds(cluster: Cluster, endpoint: MemberEndpoint, answer: Answer) -> Answer:
    metrics = await read_metrics(cluster, endpoint.pod, _seconds_for(endpoint))
    if metrics is None or metrics.member_id != answer.member_id:
        return answer
    return replace(answer, defragment_seconds=metrics.defragment_seconds)


async def share_token(cluster: Cluster, voter: MemberEndpoint, learner: MemberEndpoint) -> None:
    async with connect(cluster, voter, _seconds_for(voter)) as gateway:
        remember_token(learner, await gateway.log_in())


async def confirmed_revision(cluster: Cluster, endpoint: MemberEndpoint) -> int | None:
    with suppress(Unreachable, Refused):
        async with connect(cluster, endpoint, _seconds_for(endpoint)) as gateway:
            reply = await gateway.call("kv/range", LOCAL_READ | {"serializable": False})
            return int(reply["header"]["revision"])
    return None


async def revision_after(
    cluster: Cluster, endpoint: MemberEndpoint, earlier: Answer, index: int
) -> int | None:
    """The member's revision, if it has applied the log up to `index`."""
    with suppress(Unreachable, NotYet):
        async with connect(cluster, endpoint, _seconds_for(endpoint)) as gateway:
            # One status will not do, as etcd reads the revision before the index.
            first, second = [_answer(await gateway.call("maintenance/status")) for _ in range(2)]
        # A pod's address can pass to another pod.
        speakers = {(answer.cluster_id, answer.member_id) for answer in (earlier, first, second)}
        if len(speakers) == 1 and first.applied_index >= index:
            return second.revision
    return None


def _seconds_for(endpoint: MemberEndpoint) -> float:
    is_ready = condition(endpoint.pod, "Ready").get("status") == "True"
    return _READY_ANSWER_SECONDS if is_ready else _ANSWER_SECONDS


def _hex(decimal: str) -> str:
    return f"{int(decimal):x}"


def _answer(status: Json) -> Answer:
    """The gateway leaves out fields that are false, zero or empty."""
    return Answer(
        cluster_id=_hex(status["header"]["cluster_id"]),
        member_id=_hex(status["header"]["member_id"]),
        version=status["version"],
        leader_id=_hex(status["leader"]) if int(status.get("leader", 0)) else None,
        members=None,
        alarms=tuple(sorted(set(re.findall(r"alarm:(\w+)", " ".join(status.get("errors", ())))))),
        revision=int(status["header"].get("revision", 0)),
        applied_index=int(status.get("raftAppliedIndex", 0)),
        committed_index=int(status.get("raftIndex", 0)),
        bytes_on_disk=int(status.get("dbSize", 0)),
        bytes_in_use=int(status.get("dbSizeInUse", 0)),
    )


async def _members(gateway: Gateway) -> tuple[Member, ...] | None:
    try:
        listing = await gateway.call("cluster/member/list")
    except Refused:
        return None
    return tuple(
        Member(
            id=_hex(member["ID"]),
            name=member.get("name", ""),
            peer_url=member["peerURLs"][0],
            is_learner=member.get("isLearner", False),
            # A founding member has its name from the start, but only its own start gives it client URLs.
            has_started=bool(member.get("clientURLs")),
            has_more_peer_urls=len(member["peerURLs"]) > 1,
        )
        for member in listing["members"]
    )


async def is_auth_on(gateway: Gateway) -> bool:
    """Tries a local read, which needs no quorum. During a defragment it hangs, which counts as no answer."""
    try:
        await gateway.call_as(None, "kv/range", LOCAL_READ)
    except Refused as error:
        return bool(NEEDS_LOGIN.search(str(error)))
    return False


async def _checksum(cluster: Cluster, endpoint: MemberEndpoint) -> str:
    async with connect(cluster, endpoint, _CHECKSUM_SECONDS) as gateway:
        # The gateway of 3.4 has HashKV under the other path.
        for path in ("maintenance/hashkv", "maintenance/hash"):
            with suppress(Refused, ValueError):
                reply = await gateway.call(path)
                return f"{reply['header']['revision']}/{reply['compact_revision']}/{reply['hash']}"
    raise Unreachable("it gives no checksum")


async def _certificate(cluster: Cluster, endpoint: MemberEndpoint) -> str | None:
    if endpoint.client is None:
        return None
    context = client_context(endpoint.client, endpoint.authorities)
    async with (
        asyncio.timeout(_seconds_for(endpoint)),
        cluster.dial(endpoint.pod, CLIENT_PORT) as (host, port),
    ):
        _, writer = await asyncio.open_connection(host, port, ssl=context, server_hostname=endpoint.host_name)
        with closing(writer):
            return ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(binary_form=True))


async def read_metrics(cluster: Cluster, pod: Manifest, seconds: float) -> MemberMetrics | None:
    with suppress(Unreachable, aiohttp.ClientError, OSError, ValueError):
        async with (
            asyncio.timeout(seconds),
            cluster.dial(pod, METRICS_PORT) as target,
            aiohttp.request(
                "GET", f"http://{address_of(*target)}/metrics", allow_redirects=False
            ) as response,
        ):
            return _parse_metrics(await response.text())
    return None


def _parse_metrics(text: str) -> MemberMetrics | None:
    member, revision, has_leader = (re.search(f"(?m)^{pattern}", text) for pattern in _METRIC_PATTERNS)
    if not (member and revision and has_leader):
        return None
    spent = _DEFRAGMENT_SECONDS.search(text)
    return MemberMetrics(
        member[1], int(float(revision[1])), has_leader[1] == "1", float(spent[1]) if spent else None
    )
