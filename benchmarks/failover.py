"""How long after the leader's end a standby holds the Lease and has repaired an object."""

import statistics
import time
from pathlib import Path

from benchmarks.stage import fresh_cluster, seconds_until
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import WIDGET, widget

ROUNDS = 5
# Spreads the rounds over the 2 s between two renewals.
SECONDS_BETWEEN_PHASES = 0.4


def one_failover(kube: Kube, folder: Path, end: str, delay: float) -> float:
    flags = ["--leader-elect", "--installation=default/one"]
    leader = Loop(kube, [WIDGET], folder / "leader.log", flags=flags)
    leader.wait_for_line("leading as")
    standby = Loop(kube, [WIDGET], folder / "standby.log", flags=flags)
    try:
        standby.wait_for_line("standing by")
        time.sleep(delay)
        began = time.perf_counter()
        getattr(leader.process, end)()
        seconds_until(lambda: "leading as" in standby.log)
        kube.delete("Service", "one")
        seconds_until(lambda: kube.get("Service", "one"))
        return time.perf_counter() - began
    finally:
        leader.kill()
        standby.stop()


def main() -> None:
    with fresh_cluster() as (kube, folder):
        first = Loop(kube, [WIDGET], folder / "first.log")
        kube.create(widget())
        kube.wait_for("Widget", "one")
        first.stop()
        print("| The leader gets | Median | Worst |\n| --- | --- | --- |")
        for signal, end in (("SIGTERM", "terminate"), ("SIGKILL", "kill")):
            times = [one_failover(kube, folder, end, at * SECONDS_BETWEEN_PHASES) for at in range(ROUNDS)]
            print(f"| {signal} | {statistics.median(times):.2f} s | {max(times):.2f} s |")


if __name__ == "__main__":
    main()
