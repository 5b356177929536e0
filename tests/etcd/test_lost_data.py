import os
import signal

import pytest

from tests.support.etcd import experimental
from tests.support.objects import claim
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily


def etcd_container(kube, name):
    return kube.get("Pod", name)["status"]["containerStatuses"][0]


def test_a_wiped_first_member_never_starts_empty_and_joins_again_as_a_new_one(kube, etcd, loop, start_loop):
    members = etcd.member_ids()
    loop.stop()
    etcd.wipe(0)
    kube.delete("Pod", "demo-0")
    eventually(lambda: "no permit to start empty" in kube.kubectl("logs", "demo-0", "-c", "gate"))
    assert not etcd_container(kube, "demo-0")["started"]
    etcd.assert_keys_are_there()

    start_loop(ETCD)
    etcd.wait_for_new_member(0, members)
    etcd.assert_keys_are_there("demo-0.demo")
    assert "demo-0=" not in kube.get("ConfigMap", "demo-bootstrap")["data"]["initial-cluster"]
    assert etcd.steps("MemberRemoved") == ["removed demo-0, whose volume is empty"]


def test_a_volume_wiped_under_a_running_pod_does_not_start_though_the_gate_is_skipped(kube, etcd, loop):
    loop.stop()
    etcd.lose(1)
    eventually(lambda: "find local name" in str(etcd_container(kube, "demo-1")))
    assert not etcd_container(kube, "demo-1")["ready"]


@pytest.mark.parametrize(("pattern", "start"), [("wal/*.wal", 300), ("snap/db", 0)])
def test_a_member_whose_files_are_damaged_is_replaced(etcd, loop, pattern, start):
    members = etcd.member_ids()
    with (
        etcd.frozen(2) as (process,),
        next((etcd.volume(2) / "data/member").glob(pattern)).open("r+b") as file,
    ):
        file.seek(start)
        file.write(b"\xa5" * (8192 if start == 0 else 40))
        file.flush()
        os.kill(process, signal.SIGKILL)
    etcd.wait_for_new_member(2, members)
    assert etcd.steps("MemberRemoved") == ["removed demo-2, whose volume is corrupt"]
    etcd.assert_keys_are_there("demo-2.demo")


def test_a_leader_whose_keys_differ_is_replaced_whomever_the_alarm_blames(etcd, start_loop):
    start_loop(ETCD)
    etcd.create(etcdOptions=[experimental("corrupt-check-time=3s")])
    members, ordinal = etcd.member_ids(), int(etcd.leader()[-1])
    database = etcd.volume(ordinal) / "data/member/snap/db"
    eventually(lambda: b"value4" in database.read_bytes())
    with etcd.frozen(ordinal), database.open("r+b") as file:
        damaged = file.read().replace(b"value3", b"rotten")
        file.seek(0)
        file.write(damaged)
    etcd.wait_for_new_member(ordinal, members)
    assert etcd.steps("MemberRemoved") == [f"removed demo-{ordinal}, whose volume is corrupt"]
    etcd.assert_keys_are_there(f"demo-{ordinal}.demo")
    etcd.write_keys()


def test_a_member_that_is_only_unreachable_is_left_alone(etcd, loop):
    members, pods = etcd.member_ids(), etcd.pods()
    with etcd.frozen(1):
        etcd.wait_for("MembersUnhealthy")
        steadily(lambda: not etcd.steps("MemberRemoved", "MemberRestarted"), 10)
    etcd.wait_for()
    assert (etcd.member_ids(), etcd.pods()) == (members, pods)


def test_nothing_is_removed_when_a_majority_has_lost_its_data(kube, etcd, loop):
    claims = {claim["metadata"]["uid"] for claim in kube.list("PersistentVolumeClaim")}
    etcd.lose(0, 1)
    assert "demo-0, demo-1 will not start" in etcd.wait_for("DataLost")
    steadily(lambda: {claim["metadata"]["uid"] for claim in kube.list("PersistentVolumeClaim")} == claims)


def test_losing_every_volume_and_all_status_bootstraps_nothing(kube, etcd, loop, start_loop):
    loop.stop()
    kube.delete("EtcdCluster", "demo")
    eventually(lambda: not kube.list("Pod") and not kube.get("ConfigMap", "demo-bootstrap"))
    for ordinal in range(3):
        etcd.wipe(ordinal)
    etcd.create_from_example()
    start_loop(ETCD)
    eventually(lambda: "demo-0, demo-1, demo-2 will not start" in etcd.wait_for("DataLost"))
    assert kube.get("ConfigMap", "demo-bootstrap")["data"]["initial-cluster-state"] == "existing"


def test_deleting_every_claim_under_running_members_loses_nothing(kube, etcd, loop):
    members = etcd.member_ids()
    kube.kubectl("delete", "pvc", "--all", "--wait=false")
    for ordinal in range(3):
        etcd.wait_for_new_member(ordinal, members)
    etcd.assert_keys_are_there()
    assert "deletionTimestamp" not in str(kube.list("PersistentVolumeClaim"))


def test_the_deleted_claim_of_a_single_member_is_saved_by_growing(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1)
    members = etcd.member_ids()
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-0")
    assert "Raise spec.size" in etcd.wait_for("ClaimDeleted")
    etcd.edit(size=2)
    etcd.wait_for_new_member(0, members)
    etcd.assert_keys_are_there("demo-0.demo")


def test_someone_elses_claims_are_not_bootstrapped_on(kube, etcd, start_loop):
    kube.create(claim() | {"metadata": {"name": "etcd-data-demo-1"}})
    start_loop(ETCD)
    etcd.create_from_example()
    etcd.wait_for("UnknownVolumes")
    steadily(lambda: not kube.list("Pod") and len(kube.list("PersistentVolumeClaim")) == 1)
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-1")
    etcd.wait_for()


def test_a_founding_member_that_starts_late_still_joins(kube, etcd, start_loop):
    kube.create(
        {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "two"},
            "spec": {"hard": {"pods": "2"}},
        }
    )
    start_loop(ETCD)
    etcd.create_from_example()
    etcd.wait_for("HasQuorum", "Available")
    etcd.write_keys()

    def permits():
        data = kube.get("ConfigMap", "demo-bootstrap")["data"]
        return data["initial-cluster-state"], sum(
            item.startswith("demo-") for item in data["initial-cluster"].split(",")
        )

    eventually(lambda: permits() == ("existing", 1))
    kube.delete("ResourceQuota", "two")
    kube.patch("StatefulSet", "demo", {"metadata": {"annotations": {"retry": "now"}}})
    etcd.wait_for()
    assert permits() == ("existing", 0)
    for ordinal in range(3):
        etcd.assert_keys_are_there(f"demo-{ordinal}.demo")


def test_claims_with_the_first_releases_records_are_taken_as_they_are(kube, etcd, loop, start_loop):
    members, pods = etcd.member_ids(), etcd.pods()
    loop.stop()
    first_release = {"stage", "size", "token", "version", "cluster-id"}
    for item in kube.list("PersistentVolumeClaim"):
        ours = (key for key in item["metadata"]["annotations"] if key.startswith("etcd."))
        later = dict.fromkeys(key for key in ours if key.partition("/")[2] not in first_release)
        assert later
        kube.patch("PersistentVolumeClaim", item["metadata"]["name"], {"metadata": {"annotations": later}})
    start_loop(ETCD)
    etcd.change(size=2)
    assert etcd.member_ids().items() < members.items()
    assert etcd.pods().items() < pods.items()
