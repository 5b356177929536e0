"""Asks the archiver's pod how far it has come."""

import asyncio
from contextlib import suppress

import aiohttp

from reconciler.driver import Cluster, Unreachable
from reconciler.etcd.client.gateway import address_of
from reconciler.etcd.names import METRICS_PORT
from reconciler.etcd.state.archiver import ArchiveReport
from reconciler.etcd.state.jobs import BACKUP_NAME
from reconciler.manifests.objects import Json, Manifest

_ANSWER_SECONDS = 4
_EXTENT = {"firstRevision": int, "firstTime": str, "lastRevision": int, "lastTime": str, "lastSnapshot": str}


async def read_report(cluster: Cluster, pod: Manifest) -> ArchiveReport | None:
    with suppress(Unreachable, aiohttp.ClientError, OSError, ValueError, LookupError, TypeError):
        async with (
            asyncio.timeout(_ANSWER_SECONDS),
            cluster.dial(pod, METRICS_PORT) as target,
            aiohttp.request("GET", f"http://{address_of(*target)}/", allow_redirects=False) as response,
        ):
            return parse_report(await response.json(), pod["metadata"]["name"])
    return None


def parse_report(reply: Json, pod_name: str) -> ArchiveReport | None:
    # A pod's address can pass to another cluster's archiver.
    if reply["pod"] != pod_name:
        return None
    extent = {key: convert(reply[key]) for key, convert in _EXTENT.items() if "lastSnapshot" in reply}
    if extent and not BACKUP_NAME.fullmatch(extent["lastSnapshot"]):
        return None
    lag = int(reply["lagSeconds"]) if "lagSeconds" in reply else None
    return ArchiveReport(lag, str(reply["problem"])[:400], extent)
