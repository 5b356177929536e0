"""The faults. One that lasts is a generator, which is resumed when it is to end."""

import os
import random
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from benchmarks.soak.world import WIDGETS, World

Lasting = Iterator[None]


class Faults:
    def __init__(self, world: World, seed: int) -> None:
        self._world, self._kube, self._proxy = world, world.kube, world.proxy
        self._random, self._of_requests = random.Random(seed), random.Random(seed)
        self._wiped_ids: set[str] = set()
        self.leaders_killed = 0

    def _widget(self) -> str:
        return f"w{self._random.randrange(WIDGETS)}"

    def _member(self):
        return self._random.choice(self._world.clusters), self._random.randrange(3)

    def _kill_the_second_replica(self) -> None:
        with suppress(AssertionError, OSError):
            self.leaders_killed += self._world.leader() is self._world.replicas[1]
        self._world.replicas[1].kill()
        self._world.replicas[1] = self._world.start_replica()

    def freeze_the_leader(self) -> Lasting:
        process = self._world.leader().process
        process.send_signal(signal.SIGSTOP)
        yield
        process.send_signal(signal.SIGCONT)

    def kill_the_leader(self) -> Lasting:
        """The first replica has to give way, as it is never killed."""
        first = self._world.replicas[0].process
        if self._world.leader().process is first:
            first.send_signal(signal.SIGSTOP)
            yield
            first.send_signal(signal.SIGCONT)
        self._kill_the_second_replica()

    def restart_the_api_server(self) -> None:
        self._kube.cluster.restart_api_server()

    def cut_watches(self) -> None:
        self._proxy.cut_watches()

    def stall_watches(self) -> Lasting:
        self._proxy.withhold = self._random.choice(
            ["configmaps", "statefulsets", "pods", "persistentvolumeclaims", "."]
        )
        yield
        self._proxy.withhold = None

    def _spoil_requests(self, pattern: str, **options) -> Lasting:
        rule = self._proxy.add(pattern, chance=lambda: self._of_requests.random() < 0.3, **options)
        yield
        self._proxy.rules.remove(rule)

    def answer_429(self) -> Lasting:
        return self._spoil_requests(".", status=429, headers={"Retry-After": "1"})

    def answer_500(self) -> Lasting:
        return self._spoil_requests(".", status=500)

    def lose_replies(self) -> Lasting:
        return self._spoil_requests("^(POST|PATCH|DELETE)", loses_reply=True)

    def delete_children(self) -> None:
        for kind in self._random.choices(["ConfigMap", "Service", "ServiceAccount", "StatefulSet"], k=10):
            self._kube.request("DELETE", self._kube.path(kind, self._widget()))

    def edit_children(self) -> None:
        for name in [self._widget() for _ in range(10)]:
            self._kube.patch("ConfigMap", name, {"data": {"greeting": "edited", "added": "by hand"}})

    def delete_a_part_of_etcd(self) -> None:
        name = self._random.choice(self._world.clusters).name
        parts = [("ConfigMap", f"{name}-bootstrap"), ("PodDisruptionBudget", name), ("StatefulSet", name)]
        self._kube.delete(*self._random.choice(parts))

    def kill_a_member(self) -> None:
        etcd, ordinal = self._member()
        os.kill(etcd.process_id(ordinal), signal.SIGKILL)

    def partition_a_member(self) -> Lasting:
        etcd, ordinal = self._member()
        address = self._kube.get("Pod", f"{etcd.name}-{ordinal}")["status"]["podIP"]

        def filter_packets(verb: str) -> None:
            for side in ("-s", "-d"):
                command = self._kube.cluster.inside(
                    "iptables", "-w", verb, "FORWARD", side, address, "-j", "DROP"
                )
                subprocess.run(command, env=self._kube.cluster.environment(), check=True)

        filter_packets("-I")
        yield
        filter_packets("-D")

    def wipe_a_volume(self) -> None:
        """Only a minority's: the last one must have been replaced, and no permit may be out."""
        etcd, ordinal = self._member()
        rows = [line.split(", ") for line in etcd.etcdctl("member", "list").splitlines()]
        assert len(rows) >= 3
        assert all(
            row[1] == "started" and row[-1] == "false" and row[0] not in self._wiped_ids for row in rows
        )
        self._wiped_ids |= {
            row[0] for row in rows if row[2] == f"{etcd.name}-{ordinal}" and etcd.process_id(ordinal)
        }
        etcd.lose(ordinal)

    def change_widgets(self) -> None:
        for name in [self._widget() for _ in range(10)]:
            self._kube.patch("Widget", name, {"spec": {"greeting": f"hello {self._random.random()}"}})

    def change_an_etcd(self) -> None:
        options = [f"--snapshot-count={self._random.randrange(1000, 9000)}"]
        change = self._random.choice([{"size": self._random.choice([3, 4, 5])}, {"etcdOptions": options}])
        self._random.choice(self._world.clusters).edit(**change)

    def change_the_pack(self) -> Lasting:
        (self._world.pack / "widget.yaml.j2").write_text("{% broken")
        yield
        self._world.pack_revision = f"r{self._random.randrange(10**6)}"
        self._world.write_pack(self._world.pack_revision)

    def plan(self, seconds: float) -> Iterator[tuple[float, str, float]]:
        """When each begins, its name, and how long it lasts. Every kind comes once before any comes again."""
        names = [name for name in vars(Faults) if not name.startswith("_") and name != "plan"]
        chance, start = random.Random(self._random.random()), 0.0
        while True:
            for name in chance.sample(names, len(names)):
                start += chance.uniform(2, 12)
                if start > seconds:
                    return
                yield start, name, chance.uniform(5, 20)
