"""What the benchmarks share."""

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
def fresh_cluster(*, nodes: int = 1) -> Iterator[tuple[Kube, Path]]:
    """Its default namespace, and a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder, "cluster"))
        try:
            cluster.up(nodes)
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


def seconds_to_run(command: list, **options) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start
