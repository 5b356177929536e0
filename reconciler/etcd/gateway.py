"""Asks a member about itself, through etcd's JSON gateway."""

import asyncio
import re

import aiohttp

from reconciler.driver import Cluster, Unreachable
from reconciler.etcd.facts import CLIENT_PORT, Answer, Member
from reconciler.manifests.objects import Json, Manifest

_ANSWER_SECONDS = 2


async def ask(cluster: Cluster, pod: Manifest) -> Answer:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS), cluster.dial(pod, CLIENT_PORT) as (host, port):
            base = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            async with aiohttp.ClientSession(base) as session:
                status = await _call(session, "/v3/maintenance/status")
                listing = None if status.get("isLearner") else await _call(session, "/v3/cluster/member/list")
        return _answer(status, listing)
    except TimeoutError:
        raise Unreachable(f"no answer within {_ANSWER_SECONDS} s") from None
    except (aiohttp.ClientError, OSError):
        raise Unreachable("the connection failed") from None
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Unreachable("the answer is not etcd's") from None


async def _call(session: aiohttp.ClientSession, path: str) -> Json:
    async with session.post(path, json={}, allow_redirects=False) as response:
        body = await response.json(content_type=None)
        if response.status != 200:
            raise Unreachable(str(body["message"])[:200])
        return body


def _hex(decimal: str) -> str:
    return f"{int(decimal):x}"


def _answer(status: Json, listing: Json) -> Answer:
    """The gateway leaves out fields that are false, zero or empty."""
    members = listing and tuple(
        Member(
            id=_hex(member["ID"]),
            name=member.get("name", ""),
            peer_url=member["peerURLs"][0],
            is_learner=member.get("isLearner", False),
            # A founding member has its name from the start, but only its own start gives it client URLs.
            has_started=bool(member.get("clientURLs")),
        )
        for member in listing["members"]
    )
    return Answer(
        cluster_id=_hex(status["header"]["cluster_id"]),
        member_id=_hex(status["header"]["member_id"]),
        version=status["version"],
        leader_id=_hex(status["leader"]) if int(status.get("leader", 0)) else None,
        members=members,
        alarms=tuple(sorted(set(re.findall(r"alarm:(\w+)", " ".join(status.get("errors", ())))))),
    )
