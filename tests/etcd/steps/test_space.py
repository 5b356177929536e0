import json
from contextlib import closing

import pytest

from tests.support.etcd import VERSIONS, experimental
from tests.support.packs import ETCD
from tests.support.waiting import eventually
from tests.support.writer import Client, Writer

MIB = 1 << 20


def file_size(etcd, ordinal):
    (reply,) = json.loads(etcd.etcdctl("endpoint", "status", "-w", "json", host=f"demo-{ordinal}.demo"))
    return reply["Status"]["dbSize"]


def fill_up(etcd, keys):
    with closing(Client(etcd)) as client, pytest.raises(OSError, match="database space exceeded"):
        client.fill(keys, 256)


def test_members_are_defragmented_when_it_is_worth_it_and_the_leader_last(etcd, any_loop):
    etcd.create(etcdOptions=[f"--quota-backend-bytes={64 * MIB}"], **etcd.secure())
    leader = etcd.leader()
    with closing(Client(etcd)) as client:
        client.fill(["same"] * 40, 256)
    assert "defragmented" not in any_loop.log
    etcd.etcdctl("compact", "--physical", str(etcd.dump()[0]))
    etcd.write_keys()
    eventually(lambda: all(file_size(etcd, ordinal) < 4 * MIB for ordinal in range(3)))
    eventually(lambda: any_loop.log.count(": defragmented") == 3)
    assert any_loop.log.rpartition(": defragmented ")[2].startswith(leader)
    assert f"moved leadership from {leader}" in any_loop.log


@pytest.mark.parametrize("version", VERSIONS)
def test_nospace_is_cleared_when_the_history_was_the_cause(etcd, start_loop, version):
    start_loop(ETCD)
    etcd.create(version=version, etcdOptions=[f"--quota-backend-bytes={8 * MIB}"])
    fill_up(etcd, ["same"] * 100)
    eventually(lambda: etcd.steps("AlarmCleared"))
    etcd.write_keys()
    etcd.wait_for()


def test_nospace_says_what_to_raise_and_clears_once_that_is_done(etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, etcdOptions=[f"--quota-backend-bytes={8 * MIB}"])
    fresh_keys = (f"big{number}" for number in range(1000))

    def is_full_for_good():
        """The first alarms are cleared, as a file has some slack."""
        fill_up(etcd, fresh_keys)
        return etcd.kube.condition("EtcdCluster", "demo")["reason"] == "Alarm"

    eventually(is_full_for_good)
    assert "raise --quota-backend-bytes in etcdOptions" in etcd.wait_for("Alarm")
    cleared = len(etcd.steps("AlarmCleared"))
    etcd.edit(etcdOptions=[f"--quota-backend-bytes={64 * MIB}"])
    # Each write raises the alarm anew until the member has restarted.
    with Writer(etcd):
        etcd.wait_for()
    assert len(etcd.steps("AlarmCleared")) <= cleared + 2


def test_a_compaction_that_outlasts_a_step_is_still_followed_by_defragmenting(etcd, start_loop):
    start_loop(ETCD)
    slowly = [experimental("compaction-batch-limit=1"), experimental("compaction-sleep-interval=1s")]
    etcd.create(size=1, etcdOptions=[f"--quota-backend-bytes={8 * MIB}", *slowly])
    fill_up(etcd, [f"big{number % 18}" for number in range(100)])
    eventually(lambda: etcd.steps("AlarmCleared"))
    etcd.write_keys()
