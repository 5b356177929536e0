"""Data knows whose it is: copied, retained and rolled-back volumes."""

import json
import shutil

import pytest

from tests.support.disasters import (
    PREFIX,
    RECOVER,
    claim_uids,
    copy_claims,
    copy_folder,
    hibernate,
    in_another_namespace,
    recover,
    request,
    wait_until_recovered,
)
from tests.support.etcd import etcd_cluster
from tests.support.objects import claim
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily

TAKING_OVER = "Copied and retained volumes"


def raft_term(etcd):
    (reply,) = json.loads(etcd.etcdctl("endpoint", "status", "-w", "json", host="demo-0.demo"))
    return reply["Status"]["raftTerm"]


@pytest.mark.parametrize("without", [(), ("owner", "busybox")], ids=["records", "released records"])
def test_a_copy_starts_no_member_until_it_is_made_a_cluster_of_its_own(kube, etcd, start_loop, without):
    copy = in_another_namespace(kube)
    start_loop(ETCD, namespaces=[kube.namespace, copy.kube.namespace])
    etcd.create(size=2)
    pods, claims, term = etcd.pods(), claim_uids(kube), raft_term(etcd)
    copy_claims(etcd, copy, [0, 1], without)
    metadata = {"name": "demo", "annotations": {RECOVER: "came with the copy"}}
    copy.kube.create(etcd_cluster(size=2) | {"metadata": metadata})
    assert f"those of {kube.namespace}/demo" in copy.wait_for("CopiedVolumes")

    def has_a_member_run():
        """The gate, an init container, does run."""
        members = [
            item for pod in copy.kube.list("Pod") for item in pod["status"].get("containerStatuses", ())
        ]
        return any("waiting" not in item["state"] or item["restartCount"] for item in members)

    steadily(lambda: "recovery" not in copy.status() and not has_a_member_run(), 3)

    recover(copy, TAKING_OVER)
    copy.assert_keys_are_there("demo-1.demo")
    copy.etcdctl("put", "only", "in the copy")
    assert "only" not in etcd.dump()[1]
    assert copy.status()["clusterID"] != etcd.status()["clusterID"]
    assert (etcd.pods(), claim_uids(kube), raft_term(etcd)) == (pods, claims, term)
    owners = {
        item["metadata"]["annotations"][PREFIX + "owner"] for item in copy.kube.list("PersistentVolumeClaim")
    }
    assert owners == {f"{copy.kube.namespace}/demo"}


def test_a_retained_volume_is_taken_back_through_a_new_claim(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1)
    volume = kube.get("PersistentVolumeClaim", "etcd-data-demo-0")["spec"]["volumeName"]
    kube.patch("PersistentVolume", volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    kube.delete("EtcdCluster", "demo")
    kube.kubectl("delete", "pvc", "etcd-data-demo-0")
    # The claim's name stays, or any claim in the cluster could take the volume.
    kube.patch("PersistentVolume", volume, {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})
    kube.create(claim(volumeName=volume) | {"metadata": {"name": "etcd-data-demo-0"}})
    kube.create(etcd_cluster(size=2))
    assert f"To make a cluster of their data, set the annotation {RECOVER}" in etcd.wait_for("UnknownVolumes")
    recover(etcd, TAKING_OVER)
    etcd.assert_keys_are_there("demo-1.demo")


@pytest.mark.parametrize("kept", ["the newest", pytest.param("the others", marks=pytest.mark.long)])
def test_volumes_that_were_copied_at_different_times_stall_and_either_side_can_be_kept(
    kube, etcd, start_loop, tmp_path, kept
):
    start_loop(ETCD)
    etcd.create()
    for ordinal in range(3):
        for number in range(20 * (ordinal == 2)):
            etcd.etcdctl("put", f"newer{number}", "yes")
        etcd.dump(f"demo-{ordinal}.demo")
        with etcd.frozen(ordinal):
            copy_folder(etcd.volume(ordinal) / "data", tmp_path / str(ordinal))
    hibernate(etcd)
    for ordinal in range(3):
        shutil.rmtree(etcd.volume(ordinal) / "data")
        copy_folder(tmp_path / str(ordinal), etcd.volume(ordinal) / "data")
    # The two older members start first.
    (etcd.volume(2) / "data").chmod(0)
    etcd.edit(size=3)
    etcd.wait_for("HasQuorum", "Available")
    eventually(lambda: etcd.etcdctl("put", "later", "on the older side"))
    (etcd.volume(2) / "data").chmod(0o700)

    assert "demo-2 was at revision" in etcd.wait_for("MembersDiverged")
    eventually(lambda: "must not rejoin" in kube.kubectl("logs", "demo-2", "-c", "gate"))
    if kept == "the newest":
        request(etcd, "keep demo-2")
        wait_until_recovered(etcd)
    else:
        members = etcd.member_ids()
        kube.delete("PersistentVolumeClaim", "etcd-data-demo-2")
        etcd.wait_for_new_member(2, members)
    keys = etcd.dump()[1]
    assert ("newer0" in keys, "later" in keys) == (kept == "the newest", kept == "the others")
    etcd.assert_hashes_agree()
