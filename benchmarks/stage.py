"""What the benchmarks share."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.cluster import Cluster
from tests.support.kube import Kube

_LONGEST_WAIT_SECONDS = 900


@contextmanager
def fresh_cluster(*, has_node: bool = True) -> Iterator[tuple[Kube, Path]]:
    """Its default namespace, and a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder, "cluster"))
        try:
            cluster.up(has_node=has_node)
            yield Kube(cluster, "default"), Path(folder)
        finally:
            cluster.down()


def seconds_until(is_done: Callable[[], object], poll: float = 0.002) -> float:
    start = time.perf_counter()
    while not is_done():
        if time.perf_counter() - start > _LONGEST_WAIT_SECONDS:
            raise TimeoutError("the benchmark makes no progress")
        time.sleep(poll)
    return time.perf_counter() - start


def say(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def mebibytes(pid: int, field: str = "VmHWM") -> float:
    """At the peak, or with VmRSS now."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seconds_to_run(command: list, **options) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start
