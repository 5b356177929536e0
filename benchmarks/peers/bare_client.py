"""The floor: one list, the applies, 16 at a time, and then one watch. It has no cache, status or Event."""

import asyncio
import json
import os
import ssl
from pathlib import Path

import aiohttp

from benchmarks.peers.widget import PATHS, children

AT_A_TIME = 16
WIDGETS = "/apis/bench.test/v1/namespaces/default/widgets"


def access() -> tuple[str, str, str]:
    """The server, its CA's file, and the token."""
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster = config["clusters"][0]["cluster"]
    return cluster["server"], cluster["certificate-authority"], config["users"][0]["user"]["token"]


def open_session() -> aiohttp.ClientSession:
    server, authority, token = access()
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority), limit=AT_A_TIME)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/apply-patch+yaml"}
    return aiohttp.ClientSession(server, connector=connector, headers=headers, raise_for_status=True)


async def apply(session: aiohttp.ClientSession, child: dict) -> None:
    path = PATHS[child["kind"]].format("default", child["metadata"]["name"])
    async with session.patch(f"{path}?fieldManager=peer&force=true", data=json.dumps(child)) as response:
        await response.read()


async def heal(session: aiohttp.ClientSession) -> None:
    path = PATHS["StatefulSet"].format("default", "").rstrip("/")
    async with session.get(path, params={"limit": 1}) as response:
        since = (await response.json())["metadata"]["resourceVersion"]
    query = {"watch": 1, "resourceVersion": since}
    async with session.get(path, params=query, timeout=aiohttp.ClientTimeout()) as response:
        async for line in response.content:
            if line.startswith(b'{"type":"DELETED"'):
                (owner,) = json.loads(line)["object"]["metadata"]["ownerReferences"]
                await apply(session, children(owner["name"], owner["uid"], "")[-1])


async def main() -> None:
    async with open_session() as session:
        async with session.get(WIDGETS) as response:
            widgets = iter((await response.json())["items"])

        async def work() -> None:
            for widget in widgets:
                metadata = widget["metadata"]
                for child in children(metadata["name"], metadata["uid"], widget["spec"]["greeting"]):
                    await apply(session, child)

        await asyncio.gather(*(work() for _ in range(AT_A_TIME)))
        await heal(session)


if __name__ == "__main__":
    asyncio.run(main())
