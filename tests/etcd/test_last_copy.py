"""No step gives up data on a guess."""

import os
import signal
from contextlib import ExitStack

import pytest

from tests.support.disasters import (
    RECONCILER_IMAGE,
    claim_uids,
    hibernate,
    recover,
    request,
    values_flag,
    wait_until_recovered,
)
from tests.support.etcd import NEVER, NEW, OLD, Etcd, etcd_cluster
from tests.support.house_rules import SIDECAR
from tests.support.objects import in_pod
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily
from tests.support.writer import Writer

PAUSED = "template-reconciler.dev/paused"


@pytest.mark.parametrize("native", [True, False], ids=["exits 143", "never exits"])
def test_a_sidecar_is_not_taken_for_a_jobs_result_and_holds_no_job_up(
    kube, etcd, store, house_rules, start_loop, native
):
    house_rules.inject_sidecar(native=native)
    start_loop(ETCD)
    etcd.create(size=2, backup=store.spec | NEVER)
    kube.kubectl("create", "job", "--from=cronjob/demo-backup", "now")
    assert [etcd.wait_for("BackupSucceeded", "BackedUp")] == store.names()
    assert SIDECAR in str(kube.list("Pod"))
    # A Job that is still running would keep the CronJob from starting the next.
    eventually(lambda: not any(job["status"].get("active") for job in kube.list("Job")))
    etcd.etcdctl("put", "after", "the backup", host="demo-1.demo")
    etcd.write_keys()
    survivor = claim_uids(kube)["etcd-data-demo-1"]
    etcd.lose(0)
    recover(etcd)
    assert (etcd.status()["recovery"]["source"], etcd.dump()[1]["after"]) == ("demo-1", b"the backup")
    assert claim_uids(kube)["etcd-data-demo-1"] == survivor


def test_shrinking_to_a_member_whose_claim_is_deleted_keeps_a_lasting_copy(kube, etcd, loop):
    members = etcd.member_ids()
    etcd.edit(size=1)
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-0")
    etcd.wait_for_new_member(0, members)
    pods = etcd.pods()
    kube.delete("Pod", "demo-0")
    etcd.wait_until_replaced(pods)
    etcd.assert_keys_are_there()
    assert list(claim_uids(kube)) == ["etcd-data-demo-0"]


@pytest.mark.parametrize("restore", [None, {"snapshot": "second.db"}], ids=["removed", "changed"])
def test_a_restore_that_is_edited_midway_gives_one_cluster_that_matches_the_spec(
    kube, etcd, store, start_loop, restore
):
    start_loop(ETCD)
    old = Etcd(kube, "old")
    old.create(size=1)
    for name in ("first.db", "second.db"):
        old.etcdctl("put", "from", name)
        old.etcdctl("snapshot", "save", str(store.root / name))
        (store.root / name).chmod(0o644)
    kube.delete("EtcdCluster", "old")
    # The Job cannot read the snapshot before the resource is paused.
    kube.forbid_new("pods")
    kube.create(etcd_cluster(restore={"snapshot": "first.db", "claim": {"name": "backups", "prefix": ""}}))
    (job,) = eventually(lambda: kube.list("Job"))
    kube.kubectl("annotate", "etcdcluster", "demo", f"{PAUSED}=true")
    etcd.wait_for("Annotated", "Paused")
    kube.delete("ResourceQuota", "no-pods")
    kube.kubectl("wait", "--for=condition=Complete", "--timeout=120s", f"job/{job['metadata']['name']}")

    etcd.edit(restore=restore)
    kube.kubectl("annotate", "etcdcluster", "demo", f"{PAUSED}-")
    etcd.wait_for()
    for ordinal in range(3):
        assert etcd.dump(f"demo-{ordinal}.demo")[1].get("from") == (restore and b"second.db")
    assert etcd.status().get("restoredFrom") == (restore and "second.db")
    etcd.assert_hashes_agree()


@pytest.mark.parametrize("size", [1, 3])
def test_a_volume_that_cannot_be_read_is_not_taken_for_an_empty_one(kube, etcd, start_loop, size):
    start_loop(ETCD)
    etcd.create(size=size)
    claims, members = claim_uids(kube), etcd.member_ids()
    etcd.edit(
        patches=[{"target": {"kind": "StatefulSet"}, "merge": in_pod(securityContext={"runAsUser": 1001})}]
    )
    eventually(lambda: "permission denied" in etcd.wait_for("RolloutHalted").lower())
    steadily(lambda: claim_uids(kube) == claims and not etcd.steps("MemberRemoved"), 3)
    etcd.change(patches=None)
    etcd.assert_keys_are_there()
    assert etcd.member_ids() == members


def test_a_backup_replaces_damaged_data_only_once_that_is_given_up(kube, etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, backup=store.spec | NEVER)
    snapshot, claims = etcd.back_up(), claim_uids(kube)
    hibernate(etcd)
    for log in (etcd.volume(0) / "data/member/wal").iterdir():
        log.unlink()
    etcd.edit(size=1)
    etcd.wait_for("DataLost")
    request(etcd, "now")
    assert "etcd-data-demo-0 holds data that cannot be opened" in etcd.wait_for("RecoveryFailed")
    assert claim_uids(kube) == claims
    assert list(etcd.volume(0).glob("before-recovery/*/member/snap/db"))
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-0")
    wait_until_recovered(etcd)
    assert etcd.status()["recovery"]["source"] == snapshot
    etcd.assert_keys_are_there()


def test_a_recovery_keeps_the_writes_that_the_survivor_did_not_know_to_be_committed(
    kube, etcd, image, start_loop, tmp_path
):
    start_loop(ETCD, flags=[values_flag(tmp_path, RECONCILER_IMAGE)])
    etcd.create(size=2)
    leader = int(etcd.leader()[-1])
    with ExitStack() as stack:
        writers = [stack.enter_context(Writer(etcd)) for _ in range(8)]
        eventually(lambda: sum(writer.writes for writer in writers) > 200)
        with etcd.frozen(0, 1) as processes:
            etcd.wipe(leader)
            for process in processes:
                os.kill(process, signal.SIGKILL)
        recover(etcd)
        # Each writer checks, as its block ends, that all that it was acknowledged is there.
        for writer in writers:
            writer.stop()
    assert "may lack" not in etcd.steps("Recovered")[0]


def test_a_recovery_during_an_upgrade_runs_what_its_job_ran(kube, etcd, stepper, start_loop):
    stepper.create(etcd, size=2, version=OLD)
    etcd.edit(version=NEW)
    stepper.step_until("MemberRestarted")
    stepper.step_until("RecordsUpdated")
    (upgraded,) = (item for item in kube.list("Pod") if item["spec"]["containers"][0]["image"].endswith(NEW))
    etcd.lose(int(upgraded["metadata"]["name"][-1]))
    start_loop(ETCD)
    recover(etcd)
    assert (etcd.status()["currentVersion"], etcd.steps("MemberRestarted")) == (NEW, [])
    assert "images.reconciler" in etcd.steps("Recovered")[0]
    etcd.assert_keys_are_there()
