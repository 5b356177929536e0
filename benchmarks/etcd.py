"""How long each change to a real etcd takes, and the longest pause that a writing client sees in it."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable

from benchmarks.stage import fresh_cluster, say
from tests.support.etcd import NEW, OLD, Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import ETCD
from tests.support.waiting import eventually
from tests.support.writer import Writer

ROUNDS = 3


def wipe(etcd: Etcd, places_after_the_leader: int) -> None:
    etcd.lose_and_wait_for_new_member((int(etcd.leader()[-1]) + places_after_the_leader) % 3)


def renew(etcd: Etcd) -> None:
    etcd.change(tls={"providerCfg": {"autoCfg": {"validityDuration": "30d"}}})
    # The kubelet's sync period here.
    time.sleep(6)


def rotate(etcd: Etcd) -> None:
    old = etcd.secret(f"{etcd.name}-ca")["tls.crt"].splitlines()[3]
    etcd.kube.delete("Secret", f"{etcd.name}-ca")
    eventually(lambda: old not in str(etcd.kube.list("Pod")), 600)
    etcd.wait_for()


CHANGES: dict[str, Callable[[Etcd], None]] = {
    "1 to 3 members": lambda etcd: etcd.change(size=3),
    "3 to 5": lambda etcd: etcd.change(size=5),
    "5 to 3": lambda etcd: etcd.change(size=3),
    f"{OLD} to {NEW}": lambda etcd: etcd.change(version=NEW),
    "an option": lambda etcd: etcd.change(etcdOptions=["--snapshot-count=5000"]),
    "a certificate renewal": renew,
    "a CA rotation": rotate,
    "a wiped follower": lambda etcd: wipe(etcd, 1),
    "a wiped leader": lambda etcd: wipe(etcd, 0),
}


def one_round(kube: Kube, name: str, results: dict[str, list[tuple[float, float]]]) -> None:
    etcd, began = Etcd(kube, name), time.perf_counter()
    kube.create(etcd_cluster(name, size=3))
    etcd.wait_for()
    results["a bootstrap of 3"].append((time.perf_counter() - began, 0))
    kube.delete("EtcdCluster", name)
    etcd = Etcd(kube, f"{name}-tls")
    etcd.create(size=1, version=OLD, tls={"caOverlap": "1s"})
    for title, change in CHANGES.items():
        say(f"{name}: {title}")
        with Writer(etcd) as writer:
            began = time.perf_counter()
            change(etcd)
            seconds = time.perf_counter() - began
        results[title].append((seconds, writer.longest_pause))
    kube.delete("EtcdCluster", etcd.name)


def main() -> None:
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with fresh_cluster() as (kube, folder):
        loop = Loop(kube, [ETCD], folder / "loop.log", inside=True)
        try:
            for number in range(ROUNDS):
                one_round(kube, f"round{number}", results)
        finally:
            loop.kill()
    print("| Change | Takes | Longest pause in writes |\n| --- | --- | --- |")
    for title, samples in results.items():
        seconds, pauses = zip(*samples, strict=True)
        pause = f"{max(pauses):.2f} s" if any(pauses) else ""
        print(f"| {title} | {statistics.median(seconds):.0f} s | {pause} |")


if __name__ == "__main__":
    main()
