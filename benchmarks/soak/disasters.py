"""The faults of nodes and disks. They come one at a time, each from health, and return once it is over.

Any exception fails the soak: either the fault had no effect, or the reconciler did not mend it.
"""

import http.client
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from random import Random

from benchmarks.soak.access import is_true, metric, pod_of, voters
from benchmarks.soak.checks import assert_archive_has_no_gap
from benchmarks.soak.ledger import Loss
from benchmarks.soak.world import World
from tests.support.etcd import Etcd
from tests.support.waiting import eventually
from tests.support.writer import Client

# Other faults go on meanwhile, and hold up the reconciler for much of the time.
_REPAIR_SECONDS = 420
_ARCHIVE_LAG_SECONDS = 10


class Disasters:
    """Each public method is one kind."""

    def __init__(self, world: World, random: Random) -> None:
        self._world, self._kube, self._random = world, world.kube, random
        self._cluster = world.kube.cluster

    @contextmanager
    def _from_health(self) -> Iterator[None]:
        with self._world.striking:
            eventually(self._is_healthy, _REPAIR_SECONDS)
            assert_archive_has_no_gap(self._world)
            yield

    def _is_healthy(self) -> bool:
        for kind, name in (("EtcdCluster", "secure"), ("Environment", "shop"), ("Valkey", "db")):
            assert is_true(resource := self._kube.get(kind, name)), resource["status"]
        for etcd in self._world.clusters:
            # Status alone could be stale.
            assert len(voters(etcd)) == self._kube.get("EtcdCluster", etcd.name)["spec"]["size"]
            assert all(metric(etcd, ordinal, "etcd_server_has_leader") for ordinal in voters(etcd))
            # A cluster that is destroyed before any client has used it has nothing to lose.
            assert all(_id_of(etcd) in answered for answered in self._world.answered)
        self._world.write_to_valkey()
        return True

    def _last(self) -> None:
        time.sleep(self._random.uniform(5, 15))

    def _members_on(self, etcd: Etcd, node: str) -> list[int]:
        return [at for at in voters(etcd) if pod_of(etcd, at)["spec"]["nodeName"] == node]

    def _two_members_apart(self, etcd: Etcd) -> tuple[str, int]:
        """One member's node, and a member elsewhere."""
        nodes = {at: pod_of(etcd, at)["spec"]["nodeName"] for at in voters(etcd)}
        node = self._random.choice(list(nodes.values()))
        return node, self._random.choice([at for at in nodes if nodes[at] != node])

    def _node(self) -> str:
        return self._two_members_apart(self._world.secure)[0]

    def _wait_for_node(self, node: str, readiness: str) -> None:
        eventually(lambda: self._kube.node_readiness(node) == readiness)

    def _boot(self, node: str) -> None:
        self._wait_for_node(node, "Unknown")
        self._last()
        self._cluster.start_node(node)
        self._wait_for_node(node, "True")

    def _drain(self, node: str) -> None:
        """Until a member has gone. A budget may rightly keep a second one there."""
        pods = [(etcd, at) for etcd in self._world.clusters for at in self._members_on(etcd, node)]

        def is_one_evicted() -> bool:
            self._kube.kubectl("drain", node, "--delete-emptydir-data", "--timeout=20s", check=False)
            return any("nodeName" not in pod_of(*pod)["spec"] for pod in pods)

        eventually(is_one_evicted)

    def _wipe(self, etcd: Etcd, ordinals: list[int]) -> dict[int, str]:
        """Returns the IDs that are gone."""
        members = voters(etcd)
        etcd.lose(*ordinals)
        return {at: members[at] for at in ordinals}

    def _wait_until_replaced(self, etcd: Etcd, gone: dict[int, str]) -> None:
        eventually(lambda: not set(gone.values()) & set(voters(etcd).values()), _REPAIR_SECONDS)

    def _expect_a_recovery(self, etcd: Etcd, victims: list[int]) -> Loss:
        """It must keep what a survivor has applied, or else what the archive has."""
        if survivors := voters(etcd).keys() - victims:
            safe = max(metric(etcd, at, "etcd_debugging_mvcc_current_revision") for at in survivors)
        else:
            safe = eventually(self._recently_archived)
        loss = Loss(_id_of(etcd), safe)
        self._world.losses[etcd.name].append(loss)
        return loss

    def _recently_archived(self) -> int:
        """A revision that covers all but the last seconds' writes, as the manual promises."""
        archive = self._world.secure.status()["archive"]
        assert time.time() - datetime.fromisoformat(archive["lastTime"]).timestamp() < _ARCHIVE_LAG_SECONDS
        return archive["lastRevision"]

    def _wait_until_recovered(self, etcd: Etcd, loss: Loss) -> None:
        def is_recovered() -> bool:
            status = etcd.status()
            assert int(status["clusterID"], 16) != int(loss.cluster), status
            assert status["recovery"]["phase"] in ("Growing", "Tidying", "Done"), status
            return True

        eventually(is_recovered, _REPAIR_SECONDS)
        if etcd is self._world.secure:
            self._world.note_start_of_archive(loss.safe_revision)

    def _fill(self, ordinal: int) -> int:
        """Returns the volume's size."""
        volume = self._world.secure.volume(ordinal)
        with (volume / "ballast").open("wb") as ballast:
            # etcd writes too, so the room may be gone before all of it is taken.
            eventually(lambda: _take_the_room(ballast.fileno(), shutil.disk_usage(volume).free))
        size = shutil.disk_usage(volume).total
        # A member needs no room until its database outgrows the file that it has.
        with closing(Client(self._world.secure.for_another_thread(), keeps_token=True)) as client:
            for _ in range((volume / "data/member/snap/db").stat().st_size // 2**20 + 1):
                if shutil.disk_usage(volume).total == size:
                    eventually(lambda: _write_a_mebibyte(client), _REPAIR_SECONDS)
        return size

    def _wait_until_grown(self, ordinal: int, size: int) -> None:
        """The administrator grows it only if status says that it is full."""
        etcd = self._world.secure
        eventually(lambda: shutil.disk_usage(etcd.volume(ordinal)).total > size, _REPAIR_SECONDS)
        eventually(lambda: metric(etcd, ordinal, "etcd_server_has_leader"), _REPAIR_SECONDS)
        (etcd.volume(ordinal) / "ballast").unlink()

    def drain_a_node(self) -> None:
        with self._from_health():
            self._drain(node := self._node())
        self._last()
        self._kube.insist("uncordon", node)

    def stop_a_node(self) -> None:
        with self._from_health():
            self._cluster.stop_node(node := self._node())
        self._boot(node)

    def cut_off_a_node(self) -> None:
        with self._from_health():
            self._cluster.cut_off_node(node := self._node())
        self._wait_for_node(node, "Unknown")
        self._last()
        self._cluster.reconnect_node(node)
        self._wait_for_node(node, "True")

    def lose_a_node(self) -> None:
        """With it goes the quorum of a cluster that has half of its members there."""
        with self._from_health():
            node, gone, losses = self._node(), {}, {}
            for etcd in self._world.clusters:
                members = voters(etcd)
                gone[etcd] = {at: members[at] for at in self._members_on(etcd, node)}
                if 2 * len(gone[etcd]) >= len(members):
                    losses[etcd] = self._expect_a_recovery(etcd, list(gone[etcd]))
            self._cluster.lose_node(node)
        self._wait_for_node(self._cluster.add_node(), "True")
        # As "A lost node" in the manual says.
        for volume in self._kube.list("PersistentVolume"):
            if (
                f"'{node}'" in str(volume["spec"].get("nodeAffinity"))
                and volume["status"]["phase"] == "Bound"
            ):
                claim = volume["spec"]["claimRef"]["name"]
                self._kube.insist("delete", "pvc", claim, "--wait=false", "--ignore-not-found")
                self._kube.insist(
                    "delete", "pod", claim.partition("data-")[2], "--force", "--ignore-not-found"
                )
        for etcd in self._world.clusters:
            if etcd in losses:
                self._wait_until_recovered(etcd, losses[etcd])
            self._wait_until_replaced(etcd, gone[etcd])

    def wipe_a_volume(self) -> None:
        etcd = self._random.choice(self._world.clusters)
        with self._from_health():
            gone = self._wipe(etcd, [self._random.choice(list(voters(etcd)))])
        self._wait_until_replaced(etcd, gone)

    def fill_a_disk(self) -> None:
        with self._from_health():
            size = self._fill(ordinal := self._random.choice(list(voters(self._world.secure))))
            # A smaller cluster could do without the member.
            self._wait_until_grown(ordinal, size)

    def _lose_quorum(self, etcd: Etcd, *, has_survivors: bool) -> None:
        with self._from_health():
            members = list(voters(etcd))
            victims = self._random.sample(members, (len(members) + 1) // 2) if has_survivors else members
            loss = self._expect_a_recovery(etcd, victims)
            self._wipe(etcd, victims)
        self._wait_until_recovered(etcd, loss)

    def lose_quorum(self) -> None:
        self._lose_quorum(self._random.choice(self._world.clusters), has_survivors=True)

    def lose_every_volume(self) -> None:
        self._lose_quorum(self._world.secure, has_survivors=False)

    def wipe_a_volume_while_a_node_is_down(self) -> None:
        """Quorum may go, but a node that is down is no lost data, so no recovery may be called for."""
        etcd = self._random.choice(self._world.clusters)
        with self._from_health():
            node, ordinal = self._two_members_apart(etcd)
            self._cluster.stop_node(node)
            gone = self._wipe(etcd, [ordinal])
        self._boot(node)
        self._wait_until_replaced(etcd, gone)

    def fill_a_disk_while_a_node_is_drained(self) -> None:
        with self._from_health():
            node, ordinal = self._two_members_apart(self._world.secure)
            self._drain(node)
            self._wait_until_grown(ordinal, self._fill(ordinal))
        self._kube.insist("uncordon", node)


def _id_of(etcd: Etcd) -> str:
    """In decimal, as etcd's replies give it."""
    return str(int(etcd.status()["clusterID"], 16))


def _write_a_mebibyte(client: Client) -> bool:
    try:
        client.put("ballast", bytes(2**20), seconds=10)
    except (OSError, http.client.HTTPException):
        client.log_out()
        return False
    return True


def _take_the_room(descriptor: int, free: int) -> bool:
    try:
        if free:
            os.posix_fallocate(descriptor, os.fstat(descriptor).st_size, free)
    except OSError:
        return False
    return True
