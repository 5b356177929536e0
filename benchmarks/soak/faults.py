"""The faults that destroy no data, and so may overlap at will. Each raises unless it sees its effect."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

from benchmarks.soak.access import metric, voters
from benchmarks.soak.world import VALKEY_SETTINGS, WIDGETS, World, shop_command
from tests.support.admission import SERVICE
from tests.support.etcd import Etcd
from tests.support.loop import Loop
from tests.support.waiting import eventually

_EFFECT_SECONDS = 45
_ELECTION = threading.Lock()


class Faults:
    """Each public method is one kind."""

    def __init__(self, world: World, random: Random) -> None:
        self._world, self._kube, self._proxy, self._random = world, world.kube, world.proxy, random

    def _last(self) -> None:
        time.sleep(self._random.uniform(5, 20))

    def _widgets(self) -> list[str]:
        return [f"w{number}" for number in self._random.sample(range(WIDGETS), 10)]

    def _member(self) -> tuple[Etcd, int]:
        etcd = self._random.choice(self._world.clusters)
        return etcd, self._random.choice(list(voters(etcd)))

    @contextmanager
    def _deposed(self, leader: Loop) -> Iterator[None]:
        leader.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: self._world.replicas.leader() not in (leader, None), _EFFECT_SECONDS)
            yield
        finally:
            leader.process.send_signal(signal.SIGCONT)

    def freeze_the_leader(self) -> None:
        with _ELECTION, self._deposed(eventually(self._world.replicas.leader, _EFFECT_SECONDS)):
            time.sleep(self._random.uniform(0, 5))

    def kill_the_leader(self) -> None:
        """The first replica has to give way, as it is never killed."""
        replicas = self._world.replicas
        with _ELECTION:
            if eventually(replicas.leader, _EFFECT_SECONDS) is replicas.first:
                with self._deposed(replicas.first):
                    time.sleep(self._random.uniform(0, 5))
            assert replicas.leader() is replicas.second
            replicas.kill_the_second()
            eventually(replicas.leader, _EFFECT_SECONDS)

    def restart_the_api_server(self) -> None:
        def start_time() -> str:
            lines = self._kube.request("GET", "/metrics").text.splitlines()
            return [line for line in lines if line.startswith("process_start_time_seconds")][0]  # noqa: RUF015

        before = start_time()
        self._kube.cluster.restart_api_server()
        time.sleep(5)
        eventually(lambda: start_time() != before, _EFFECT_SECONDS)

    def cut_watches(self) -> None:
        assert self._proxy.cut_watches()

    def stall_watches(self) -> None:
        before = self._proxy.withheld
        self._proxy.withhold = self._random.choice(
            ["configmaps", "statefulsets", "pods", "persistentvolumeclaims", "."]
        )
        self._last()
        self._proxy.withhold = None
        assert self._proxy.withheld > before, "there was no event to withhold"

    def _spoil_requests(self, pattern: str, **options) -> None:
        chance = Random(self._random.random())
        rule = self._proxy.add(pattern, chance=lambda: chance.random() < 0.3, **options)
        self._last()
        self._proxy.rules.remove(rule)
        assert rule.hits

    def answer_429(self) -> None:
        self._spoil_requests(".", status=429, headers={"Retry-After": "1"})

    def answer_500(self) -> None:
        self._spoil_requests(".", status=500)

    def lose_replies(self) -> None:
        self._spoil_requests("^(POST|PATCH|DELETE)", loses_reply=True)

    def delete_children(self) -> None:
        for name in self._widgets():
            kind = self._random.choice(["ConfigMap", "Service", "ServiceAccount", "StatefulSet"])
            self._kube.delete(kind, name)

    def edit_children(self) -> None:
        for name in self._widgets():
            self._kube.patch("ConfigMap", name, {"data": {"greeting": "edited", "added": "by hand"}})

    def change_widgets(self) -> None:
        for name in self._widgets():
            self._kube.patch("Widget", name, {"spec": {"greeting": f"hello {self._random.random()}"}})

    def change_the_pack(self) -> None:
        (self._world.pack / "widget.yaml.j2").write_text("{% broken")
        self._last()
        self._world.write_pack(revision := f"r{self._random.randrange(10**6)}")
        eventually(lambda: self._kube.get("ConfigMap", "w0")["data"]["pack"] == revision, 2 * _EFFECT_SECONDS)

    def delete_the_webhooks_certificate(self) -> None:
        self._kube.delete("Secret", f"{SERVICE}-webhook")

    def delete_a_nested_resource(self) -> None:
        self._kube.delete(
            "WebApp", "shop", propagationPolicy=self._random.choice(["Background", "Foreground"])
        )

    def change_a_nested_resource(self) -> None:
        release = f"r{self._random.randrange(10**6)}"
        self._kube.patch("Environment", "shop", {"spec": {"command": shop_command(release)}})
        self._world.release = release

    def _replace_a_dns_record(self) -> str:
        """Returns the deleted resource's name."""
        name = self._world.dns_records.pop(0)
        try:
            eventually(lambda: f"{name}.example.com" in self._world.dns.records, _EFFECT_SECONDS)
        finally:
            policy = self._random.choice(["Background", "Foreground"])
            self._kube.request(
                "DELETE", self._kube.path("DnsRecord", name), json={"propagationPolicy": policy}
            )
            self._world.add_dns_record()
        return name

    def delete_a_resource_with_a_clean_up(self) -> None:
        self._replace_a_dns_record()

    def delete_a_resource_while_its_clean_up_fails(self) -> None:
        self._world.dns.is_down = True
        try:
            name = self._replace_a_dns_record()
            self._last()
            assert self._kube.get("DnsRecord", name)["metadata"]["deletionTimestamp"]
        finally:
            self._world.dns.is_down = False

    def delete_a_part_of_etcd(self) -> None:
        name = self._random.choice(self._world.clusters).name
        parts = [("ConfigMap", f"{name}-bootstrap"), ("PodDisruptionBudget", name), ("StatefulSet", name)]
        with self._world.striking:
            self._kube.delete(*self._random.choice(parts))

    def change_an_etcds_options(self) -> None:
        with self._world.striking:
            options = [f"--snapshot-count={self._random.randrange(1000, 9000)}"]
            self._random.choice(self._world.clusters).edit(etcdOptions=options)

    def resize_an_etcd(self) -> None:
        kind, name, field = self._random.choice(
            [("EtcdCluster", "secure", "size"), ("Environment", "shop", "members")]
        )
        with self._world.striking:
            size = self._random.choice([4, 5]) if self._kube.get(kind, name)["spec"][field] == 3 else 3
            self._kube.patch(kind, name, {"spec": {field: size}})

    def kill_a_member(self) -> None:
        with self._world.striking:
            etcd, ordinal = self._member()
            os.kill(etcd.process_id(ordinal), signal.SIGKILL)

    def kill_the_archiver(self) -> None:
        with self._world.striking:
            os.kill(self._world.secure.archiver_process_id(), signal.SIGKILL)

    def partition_a_member(self) -> None:
        """From its peers only. Its clients still reach it, which is when a read could be stale."""

        def filter_packets(verb: str) -> None:
            enter = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{network.fileno()}", "iptables", "-w", verb]
            for chain in ("INPUT", "OUTPUT"):
                rule = [chain, "-p", "tcp", "-m", "multiport", "--ports", "2380", "-j", "DROP"]
                subprocess.run([*enter, *rule], env=self._kube.cluster.environment(), check=True)

        with self._world.striking:
            etcd, ordinal = self._member()
            assert metric(etcd, ordinal, "etcd_server_has_leader")
            # The pod's network outlives its process.
            network = Path(f"/proc/{etcd.process_id(ordinal)}/ns/net").open()  # noqa: SIM115
            filter_packets("-I")
        with network:
            try:
                eventually(lambda: not metric(etcd, ordinal, "etcd_server_has_leader"), 15)
                self._last()
            finally:
                filter_packets("-D")

    def kill_valkeys_primary(self) -> None:
        valkey = self._world.valkey
        with self._world.striking:
            self._world.write_to_valkey()
            primary = valkey.primary
            before = valkey.pods()[primary]
            process = re.findall(r"process_id:(\d+)", valkey.call("INFO", "server", at=primary))[0]
            # The container ends with it, which may cut the command short.
            self._kube.kubectl("exec", primary, "-c", "valkey", "--", "kill", "-9", process, check=False)
        eventually(lambda: valkey.pods()[primary] != before, _EFFECT_SECONDS)

    def change_valkey(self) -> None:
        setting = self._random.choice(VALKEY_SETTINGS)
        with self._world.striking:
            self._world.valkey.change(config={setting: self._random.randrange(200, 900)})
