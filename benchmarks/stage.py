"""What the benchmarks share."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.cluster import Cluster
from tests.support.kube import Kube


@contextmanager
def fresh_cluster() -> Iterator[tuple[Kube, Path]]:
    """Its default namespace, and a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder, "cluster"))
        try:
            cluster.up()
            yield Kube(cluster, "default"), Path(folder)
        finally:
            cluster.down()


def seconds_until(is_done: Callable[[], object]) -> float:
    start = time.perf_counter()
    while not is_done():
        time.sleep(0.002)
    return time.perf_counter() - start
