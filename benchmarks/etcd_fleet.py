"""A pass over each of 50 real etcd clusters, with all answering and with ten frozen."""

import time
from contextlib import ExitStack

from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, say, seconds_until
from tests.support.etcd import Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import ETCD

COUNT, FROZEN, ROUNDS = 50, 10, 5
WORK = "a pass over the other 40, s, by how many are frozen"
# So that one small node takes them all.
SMALL = {
    "target": {"kind": "StatefulSet"},
    "json": [{"op": "remove", "path": "/spec/template/spec/containers/0/resources"}],
}


def seconds_for_the_others(kube: Kube) -> float:
    """An edit that changes no object stands in for the resync, as status shows when it was served."""
    began = time.perf_counter()
    for item in kube.list("EtcdCluster"):
        policy = None if item["spec"]["storageSpec"].get("whenDeleted") else "Retain"
        kube.patch(
            "EtcdCluster", item["metadata"]["name"], {"spec": {"storageSpec": {"whenDeleted": policy}}}
        )

    def are_served() -> bool:
        others = kube.list("EtcdCluster")[FROZEN:]
        return all(item["status"]["observedGeneration"] == item["metadata"]["generation"] for item in others)

    seconds_until(are_served, poll=0.05)
    seconds = time.perf_counter() - began
    time.sleep(3)
    return seconds


def main() -> None:
    figures = Figures()
    with fresh_cluster() as (kube, folder), ExitStack() as stack:
        stack.callback(Loop(kube, [ETCD], folder / "loop.log", inside=True).kill)
        clusters = [Etcd(kube, f"etcd{number:02}") for number in range(COUNT)]
        for etcd in clusters:
            kube.create(etcd_cluster(etcd.name, size=1, patches=[SMALL]))
        say(f"starting {COUNT} clusters")
        for etcd in clusters:
            etcd.wait_for()
        for _ in range(ROUNDS):
            figures.add(WORK, "none", seconds_for_the_others(kube))
        for etcd in clusters[:FROZEN]:
            stack.enter_context(etcd.frozen(0))
        for etcd in clusters[:FROZEN]:
            etcd.wait_for("MembersUnhealthy")
        for _ in range(ROUNDS):
            figures.add(WORK, "ten", seconds_for_the_others(kube))
    figures.print()


if __name__ == "__main__":
    main()
