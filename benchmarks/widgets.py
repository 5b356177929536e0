"""Many widgets on a fresh control plane, and the programs that serve them."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers.widget import PATHS
from benchmarks.stage import fresh_cluster, seconds_until
from tests.support import packs
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.packs import ROOT, WIDGET

COMMANDS = {
    "ours": ["reconciler", "run", "--namespace=default", f"--packs={WIDGET}"],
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


def create_widgets(kube: Kube, count: int) -> None:
    def create(first: int) -> None:
        own = Kube(kube.cluster, kube.namespace)
        for number in range(first, count, 4):
            own.create(widget(number))

    install_crds(kube, WIDGET)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(4)))


@contextmanager
def control_plane_with(count: int) -> Iterator[tuple[Kube, Path]]:
    with fresh_cluster(nodes=0) as (kube, folder):
        create_widgets(kube, count)
        yield kube, folder


@contextmanager
def serving(kube: Kube, folder: Path, program: str, *flags: str) -> Iterator[subprocess.Popen]:
    """On the cluster's network, past the relay, which would take processor time."""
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


def seconds_until_converged(kube: Kube, count: int) -> float:
    """Every program makes a widget's StatefulSet last, so only those are counted until the end."""

    def has_all(kind: str) -> bool:
        listing = kube.request("GET", kube.path(kind), params={"limit": 1}).json()
        return len(listing["items"]) + listing["metadata"].get("remainingItemCount", 0) >= count

    return seconds_until(lambda: all(map(has_all, reversed(PATHS))), poll=count / 10_000)


def seconds_until_ready(kube: Kube) -> float:
    def is_ready(item: dict) -> bool:
        return any(
            part["type"] == "Ready" and part["status"] == "True"
            for part in item["status"].get("conditions", ())
        )

    return seconds_until(lambda: all(map(is_ready, kube.list("Widget"))), poll=1)


def repair_times(kube: Kube, samples: int) -> list[float]:
    """In milliseconds, from sending the deletion of a StatefulSet until a watch shows the new one."""
    path, times = kube.path("StatefulSet"), []
    version = kube.request("GET", path, params={"limit": 1}).json()["metadata"]["resourceVersion"]
    watcher = Kube(kube.cluster, kube.namespace)
    with watcher.request("GET", path, params={"watch": 1, "resourceVersion": version}, stream=True) as watch:
        events = map(json.loads, watch.iter_lines(chunk_size=None))
        for number in range(samples):
            time.sleep(0.1)
            began = time.perf_counter()
            kube.delete("StatefulSet", f"w{number}")
            next(event for event in events if event["type"] == "ADDED")
            times.append((time.perf_counter() - began) * 1000)
    return times
