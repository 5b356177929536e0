"""The first convergence of 25,000 widgets, beside that of 2,500, and then their resync."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, say
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.objects import manifest
from tests.support.packs import WIDGET
from tests.support.processes import cpu_seconds, mebibytes

ROUNDS, IN_A_NAMESPACE = 1, 100
TIME, PROCESSOR_TIME, MEMORY = "first convergence, s", "our processor time, s", "peak memory, MiB"


@contextmanager
def spread_over_namespaces(count: int) -> Iterator[tuple[Kube, Path]]:
    """With all in one, Kubernetes' own controllers slow down to a few StatefulSets a second."""

    def fill(number: int) -> None:
        team = Kube(kube.cluster, f"team-{number}")
        team.create(manifest("v1", "Namespace", team.namespace))
        for widget in map(widgets.widget, range(IN_A_NAMESPACE)):
            team.create(widget)

    with fresh_cluster(nodes=0) as (kube, folder):
        install_crds(kube, WIDGET)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(count // IN_A_NAMESPACE)))
        yield Kube(kube.cluster, ""), folder


def converge(count: int, figures: Figures) -> None:
    with spread_over_namespaces(count) as (kube, folder), widgets.resyncing(kube, folder, WIDGET, 60) as loop:
        figures.add(TIME, f"{count:,}", widgets.seconds_until_converged(kube, count))
        figures.add(PROCESSOR_TIME, f"{count:,}", cpu_seconds(loop.pid))
        say(f"they have their objects after {figures.median(TIME, f'{count:,}'):.0f} s")
        widgets.seconds_until_ready(kube)
        time.sleep(widgets.SECONDS_TO_CALM_DOWN)
        widgets.measure_resyncs(kube, loop, count, figures, f"{count:,}")
        figures.add(MEMORY, f"{count:,}", mebibytes(loop.pid))


def main() -> None:
    figures = Figures()
    for number in range(ROUNDS):
        for count in (2500, 25_000):
            say(f"round {number + 1} of {ROUNDS}: {count:,} widgets")
            converge(count, figures)
    figures.print()
    for work in (TIME, MEMORY):
        figures.judge(work, 11, program="25,000", beside="2,500")
    figures.judge(widgets.RESYNC_REQUESTS, 0, program="25,000")


if __name__ == "__main__":
    main()
