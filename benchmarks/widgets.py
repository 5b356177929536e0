"""Many widgets on a fresh control plane, and the programs that serve them."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from benchmarks.figures import Figures
from benchmarks.peers.widget import PATHS
from benchmarks.stage import fresh_cluster, seconds_until
from tests.support import packs
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.network import fetch_in
from tests.support.packs import ROOT, WIDGET
from tests.support.processes import cpu_seconds

RESYNC_TIME, RESYNC_REQUESTS = "processor time to resync 1,000, s", "requests in the resyncs"
# For the controller manager, and our Events, to be done with the new objects.
SECONDS_TO_CALM_DOWN = 12
COMMANDS = {
    "ours": ["reconciler", "run"],
    "bare": ["benchmarks.peers.bare_client"],
    "kopf": [
        "kopf",
        "run",
        "--standalone",
        "--quiet",
        "--namespace=default",
        "-m",
        "benchmarks.peers.kopf_operator",
    ],
}


def widget(number: int) -> dict:
    return packs.widget(f"w{number}", greeting="hello")


def create_all(kube: Kube, pack: Path, resources: list[dict]) -> None:
    def create(first: int) -> None:
        own = Kube(kube.cluster, kube.namespace)
        for resource in resources[first::4]:
            own.create(resource)

    install_crds(kube, pack)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(4)))


def create_widgets(kube: Kube, count: int) -> None:
    create_all(kube, WIDGET, list(map(widget, range(count))))


@contextmanager
def control_plane_with(count: int) -> Iterator[tuple[Kube, Path]]:
    with fresh_cluster(nodes=0) as (kube, folder):
        create_widgets(kube, count)
        yield kube, folder


@contextmanager
def serving(
    kube: Kube, folder: Path, program: str, *flags: str, pack: Path = WIDGET
) -> Iterator[subprocess.Popen]:
    """On the cluster's network, past the relay, which would take processor time."""
    if program == "ours":
        flags += (f"--packs={pack}", *[f"--namespace={kube.namespace}"] * bool(kube.namespace))
    command = kube.cluster.inside(sys.executable, "-m", *COMMANDS[program], *flags)
    with (folder / f"{program}.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=ROOT, env=kube.cluster.environment(), stdin=subprocess.PIPE, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def resyncing(kube: Kube, folder: Path, pack: Path, seconds: int) -> AbstractContextManager[subprocess.Popen]:
    flags = (f"--resync={seconds}s", "--relist=1h", "--listen=127.0.0.1:8080")
    return serving(kube, folder, "ours", *flags, pack=pack)


def passes(kube: Kube) -> int:
    """Of a loop that `resyncing` has started."""
    text = fetch_in(kube.cluster, "127.0.0.1", 8080, "/metrics", seconds=60)
    return int(sum(map(float, re.findall(r"reconcile_time_seconds_count\S* (\S+)", text))))


def measure_resyncs(kube: Kube, loop: subprocess.Popen, count: int, figures: Figures, program: str) -> None:
    """Over that many passes."""
    audit, first, cpu = kube.audit(), passes(kube), cpu_seconds(loop.pid)
    seconds_until(lambda: passes(kube) >= first + count, poll=4)
    figures.add(RESYNC_TIME, program, (cpu_seconds(loop.pid) - cpu) / (passes(kube) - first) * 1000)
    figures.add(RESYNC_REQUESTS, program, len(audit.summary()))


def seconds_until_converged(kube: Kube, count: int) -> float:
    """Every program makes a widget's StatefulSet last, so only those are counted until the end."""

    def has_all(kind: str) -> bool:
        listing = kube.request("GET", kube.path(kind), params={"limit": 1}).json()
        return len(listing["items"]) + listing["metadata"].get("remainingItemCount", 0) >= count

    return seconds_until(lambda: all(map(has_all, reversed(PATHS))), poll=count / 10_000)


def seconds_until_ready(kube: Kube, kind: str = "Widget") -> float:
    def is_ready(item: dict) -> bool:
        return any(
            part["type"] == "Ready" and part["status"] == "True"
            for part in item["status"].get("conditions", ())
        )

    def are_all_ready() -> bool:
        """By pages, as listing all of 25,000 for each look would load the server more than the loop does."""
        query = {"limit": 1000}
        while True:
            page = kube.request("GET", kube.path(kind), params=query).json()
            if not all(map(is_ready, page["items"])):
                return False
            if not page["metadata"].get("continue"):
                return True
            query["continue"] = page["metadata"]["continue"]

    return seconds_until(are_all_ready, poll=1)


def repair_times(kube: Kube, samples: int, kind: str = "StatefulSet", pause: float = 0.1) -> list[float]:
    """In milliseconds, from sending the deletion of an object until a watch shows the new one."""
    path, times = kube.path(kind), []
    version = kube.request("GET", path, params={"limit": 1}).json()["metadata"]["resourceVersion"]
    watcher = Kube(kube.cluster, kube.namespace)
    with watcher.request("GET", path, params={"watch": 1, "resourceVersion": version}, stream=True) as watch:
        events = map(json.loads, watch.iter_lines(chunk_size=None))
        for number in range(samples):
            time.sleep(pause)
            began = time.perf_counter()
            kube.delete(kind, f"w{number}")
            next(event for event in events if event["type"] == "ADDED")
            times.append((time.perf_counter() - began) * 1000)
    return times
