"""How long the repair of each object of a running EtcdCluster takes, with the resync set to an hour."""

import statistics
import time

from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, seconds_until
from tests.support.etcd import OWNED, Etcd
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import ETCD

ROUNDS = 5
# Faster rounds would look like a fight with another controller, and be slowed down on purpose.
SECONDS_BETWEEN_ROUNDS = 11
SERVICE = "a deleted Service, ms, by how many members are frozen"


def edit_then_delete(kube: Kube, kind: str, name: str, edit: dict) -> tuple[float, float]:
    (field,), before = edit, kube.get(kind, name)
    kube.patch(kind, name, edit)
    edited = 1000 * seconds_until(lambda: kube.get(kind, name)[field] == before[field])
    kube.delete(kind, name)
    return edited, 1000 * seconds_until(lambda: kube.get(kind, name))


def measure(kube: Kube) -> None:
    etcd = Etcd(kube)
    etcd.create_from_example()
    rounds = []
    for _ in range(ROUNDS):
        time.sleep(SECONDS_BETWEEN_ROUNDS)
        etcd.wait_for()
        rounds.append([edit_then_delete(kube, *owned) for owned in OWNED])
    print("| Object | Edited: median, worst | Deleted: median, worst |\n| --- | --- | --- |")
    for (kind, name, _), samples in zip(OWNED, zip(*rounds, strict=True), strict=True):
        cells = (
            f"{statistics.median(times):.0f} ms, {max(times):.0f} ms" for times in zip(*samples, strict=True)
        )
        print(f"| {kind} `{name}` | {' | '.join(cells)} |")


def measure_with_a_frozen_member(kube: Kube) -> None:
    """A freeze lasts long enough to meet the pod both while it counts as ready and after that."""
    etcd, figures = Etcd(kube), Figures()
    for _ in range(ROUNDS):
        for label, frozen in (("none", []), ("one", [2])):
            etcd.wait_for()
            time.sleep(SECONDS_BETWEEN_ROUNDS)
            with etcd.frozen(*frozen):
                for _ in range(4):
                    time.sleep(3)
                    start = time.perf_counter()
                    kube.delete("Service", "demo-client")
                    seconds_until(lambda: kube.get("Service", "demo-client"))
                    figures.add(SERVICE, label, 1000 * (time.perf_counter() - start))
    figures.print()
    figures.judge(SERVICE, 1.5, program="one", beside="none")


def main() -> None:
    with fresh_cluster() as (kube, folder):
        loop = Loop(kube, [ETCD], folder / "loop.log")
        try:
            measure(kube)
            measure_with_a_frozen_member(kube)
        finally:
            loop.kill()


if __name__ == "__main__":
    main()
