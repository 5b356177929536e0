import os
import signal

import pytest

from tests.support.disasters import RECONCILER_IMAGE, RECOVER, recover, request, values_flag
from tests.support.etcd import NEVER, VERSIONS, etcd_cluster
from tests.support.packs import ETCD
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually, steadily


def test_the_survivor_of_three_becomes_a_cluster_of_three(kube, etcd, any_loop):
    etcd.create()
    revision, keys = etcd.dump("demo-1.demo")
    etcd.lose(0, 2)
    eventually(lambda: f"demo-1 has the newest, at revision {revision}" in etcd.wait_for("DataLost"))
    recover(etcd)
    for ordinal in range(3):
        assert etcd.dump(f"demo-{ordinal}.demo")[1] == keys
    assert etcd.dump()[0] > revision + 10**9
    assert len(etcd.member_ids()) == 3
    etcd.assert_hashes_agree()
    assert [path.name for path in etcd.volume(1).iterdir()] == ["data"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_survivor_that_was_killed_since_keeps_even_what_only_its_log_has(kube, etcd, start_loop, version):
    start_loop(ETCD)
    # Its database then lags an hour behind its log.
    etcd.create(size=1, version=version, etcdOptions=["--backend-batch-interval=1h"], **etcd.secure())
    etcd.change(size=3)
    etcd.etcdctl("put", "last", "only in the log")
    revision, keys = etcd.dump("demo-2.demo")
    etcd.write_keys()
    etcd.dump("demo-2.demo")
    assert b"only in the log" not in (etcd.volume(2) / "data/member/snap/db").read_bytes()
    etcd.lose(0, 1)
    os.kill(etcd.process_id(2), signal.SIGKILL)
    eventually(lambda: "demo-2 has the newest, at revision" in etcd.wait_for("DataLost"))
    recover(etcd)
    assert etcd.dump()[1] == keys
    assert etcd.status()["recovery"]["revision"] >= revision


def test_the_newest_of_two_survivors_wins_and_its_old_data_waits_for_a_healthy_cluster(
    kube, etcd, image, stepper, tmp_path
):
    stepper.flags = [values_flag(tmp_path, RECONCILER_IMAGE)]
    stepper.keep_going()
    etcd.create(size=5)
    with etcd.frozen(0) as (behind,):
        eventually(lambda: etcd.status()["readyReplicas"] == 4)
        eventually(lambda: etcd.etcdctl("put", "newer", "yes"))
        etcd.dump("demo-3.demo")
        with etcd.frozen(3) as (newest,):
            etcd.lose(1, 2, 4)
            for process in (behind, newest):
                os.kill(process, signal.SIGKILL)
    etcd.wait_for("DataLost")
    stepper.stop()
    run_commands_under("Lost quorum", kube)
    etcd.edit(size=2)
    stepper.step_until("LearnerPromoted")
    assert list((etcd.volume(3) / "before-recovery").glob("*/member/wal/*.wal"))
    stepper.keep_going()
    etcd.wait_for()
    assert (etcd.status()["recovery"]["source"], etcd.dump()[1]["newer"]) == ("demo-3", b"yes")
    assert sorted(etcd.member_ids()) == ["demo-0", "demo-1"]


def test_with_no_survivor_its_own_latest_backup_is_used(kube, etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(size=2, backup=store.spec | NEVER)
    snapshot = etcd.back_up()
    store.write("29990101T000000Z-0123abcd-other.db", b"another cluster's")
    keys, pods = etcd.dump()[1], etcd.pods()
    kube.kubectl("delete", "pvc", "etcd-data-demo-0", "etcd-data-demo-1", "--wait=false")
    kube.kubectl("delete", "pod", *pods, "--wait=false")
    eventually(lambda: "No member has data, so all that was written after 20" in etcd.wait_for("DataLost"))
    recover(etcd)
    assert (etcd.status()["recovery"]["source"], etcd.dump()[1]) == (snapshot, keys)


def test_a_partition_a_cold_start_and_an_annotation_left_in_git_start_no_recovery(kube, etcd, start_loop):
    start_loop(ETCD)
    in_git = etcd_cluster() | {"metadata": {"name": "demo", "annotations": {RECOVER: "old"}}}
    kube.create(in_git)
    etcd.wait_for()
    with etcd.frozen(0, 1):
        etcd.wait_for("NoQuorum", "Available")
        request(etcd, "during a partition")
    pods = etcd.pods()
    kube.kubectl("delete", "pod", "--all", "--wait=false")
    request(etcd, "during a cold start")
    etcd.wait_until_replaced(pods)

    etcd.lose(0, 1)
    etcd.wait_for("DataLost")
    request(etcd, "old")
    assert "is from before this was known" in etcd.wait_for("DataLost")
    steadily(lambda: "recovery" not in etcd.status(), 5)
    kube.delete("EtcdCluster", "demo")
    kube.create(in_git)
    etcd.wait_for("DataLost")
    steadily(lambda: "recovery" not in etcd.status(), 5)
