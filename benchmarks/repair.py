"""How long the repair of each object of a running EtcdCluster takes, with the resync set to an hour."""

import statistics
import time

from benchmarks.stage import fresh_cluster, seconds_until
from tests.support.etcd import OWNED, Etcd
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import ETCD

ROUNDS = 5
# Faster rounds would look like a fight with another controller, and be slowed down on purpose.
SECONDS_BETWEEN_ROUNDS = 11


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


def main() -> None:
    with fresh_cluster() as (kube, folder):
        loop = Loop(kube, [ETCD], folder / "loop.log")
        try:
            measure(kube)
        finally:
            loop.kill()


if __name__ == "__main__":
    main()
