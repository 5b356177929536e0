"""How long after the leader's end a standby holds the Lease and has repaired an object."""

import time
from pathlib import Path

from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, seconds_until
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import WIDGET, widget

ROUNDS = 5
# Spreads the rounds over the 2 s between two renewals.
SECONDS_BETWEEN_PHASES = 0.4


def one_failover(kube: Kube, folder: Path, end: str, delay: float) -> tuple[float, float]:
    """The seconds until the standby leads, and until it has repaired an object."""
    flags = ["--leader-elect", "--installation=default/one"]
    leader = Loop(kube, [WIDGET], folder / "leader.log", flags=flags)
    leader.wait_for_line("leading as")
    standby = Loop(kube, [WIDGET], folder / "standby.log", flags=flags)
    try:
        standby.wait_for_line("standing by")
        time.sleep(delay)
        began = time.perf_counter()
        getattr(leader.process, end)()
        takeover = seconds_until(lambda: "leading as" in standby.log)
        kube.delete("Service", "one")
        seconds_until(lambda: kube.get("Service", "one"))
        return takeover, time.perf_counter() - began
    finally:
        leader.kill()
        standby.stop()


def main() -> None:
    with fresh_cluster() as (kube, folder):
        first = Loop(kube, [WIDGET], folder / "first.log")
        kube.create(widget())
        kube.wait_for("Widget", "one")
        first.stop()
        figures = Figures()
        for signal, end in (("SIGTERM", "terminate"), ("SIGKILL", "kill")):
            for at in range(ROUNDS):
                takeover, repair = one_failover(kube, folder, end, at * SECONDS_BETWEEN_PHASES)
                figures.add("until the standby leads, s", signal, takeover)
                figures.add("until it has repaired an object, s", signal, repair)
    figures.print()


if __name__ == "__main__":
    main()
