"""The first convergence of 25,000 widgets, beside that of 2,500, and then their resync."""

import time

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import say
from tests.support.packs import WIDGET
from tests.support.processes import cpu_seconds, mebibytes

ROUNDS = 1
TIME, PROCESSOR_TIME, MEMORY = "first convergence, s", "our processor time, s", "peak memory, MiB"


def converge(count: int, figures: Figures) -> None:
    with (
        widgets.control_plane_with(count) as (kube, folder),
        widgets.resyncing(kube, folder, WIDGET, 60) as loop,
    ):
        figures.add(TIME, f"{count:,}", widgets.seconds_until_converged(kube, count))
        figures.add(PROCESSOR_TIME, f"{count:,}", cpu_seconds(loop.pid))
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
