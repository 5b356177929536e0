"""The first convergence of 10,000 widgets, beside that of 1,000."""

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import say
from tests.support.processes import cpu_seconds, mebibytes

ROUNDS = 3
TIME, PROCESSOR_TIME, MEMORY = "first convergence, s", "our processor time, s", "peak memory, MiB"


def converge(count: int, figures: Figures) -> None:
    with widgets.control_plane_with(count) as (kube, folder), widgets.serving(kube, folder, "ours") as loop:
        figures.add(TIME, f"{count:,}", widgets.seconds_until_converged(kube, count))
        figures.add(PROCESSOR_TIME, f"{count:,}", cpu_seconds(loop.pid))
        figures.add(MEMORY, f"{count:,}", mebibytes(loop.pid))


def main() -> None:
    figures = Figures()
    for number in range(ROUNDS):
        for count in (1000, 10_000):
            say(f"round {number + 1} of {ROUNDS}: {count:,} widgets")
            converge(count, figures)
    figures.print()
    for work in (TIME, MEMORY):
        figures.judge(work, 11, program="10,000", beside="1,000")


if __name__ == "__main__":
    main()
