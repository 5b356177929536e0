import os
import signal

from tests.support.objects import claim
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily


def etcd_container(kube, name):
    return kube.get("Pod", name)["status"]["containerStatuses"][0]


def test_a_wiped_member_does_not_start_and_can_be_replaced_as_documented(kube, etcd, loop):
    old_id = etcd.member_ids()["demo-0"]
    etcd.wipe(0)
    kube.delete("Pod", "demo-0")
    assert "demo-0 will not start: the volume is empty" in etcd.wait_for("DataLost")
    assert not etcd_container(kube, "demo-0")["started"]
    assert "no permit to start empty" in kube.kubectl("logs", "demo-0", "-c", "gate")
    etcd.assert_keys_are_there()

    peer_url = f"--peer-urls=http://demo-0.demo.{kube.namespace}.svc:2380"
    eventually(lambda: etcd.etcdctl("member", "remove", old_id))
    eventually(lambda: etcd.etcdctl("member", "add", "demo-0", peer_url))
    kube.kubectl(
        "annotate", "--overwrite", "pvc", "etcd-data-demo-0", "etcd.template-reconciler.dev/stage=permitted"
    )
    etcd.wait_for()
    etcd.assert_keys_are_there("demo-0.demo")
    assert etcd.member_ids()["demo-0"] != old_id
    assert "demo-0=" not in kube.get("ConfigMap", "demo-bootstrap")["data"]["initial-cluster"]


def test_a_volume_wiped_under_a_running_pod_does_not_start_though_the_gate_is_skipped(kube, etcd, loop):
    process = etcd.process_id(1)
    os.kill(process, signal.SIGSTOP)
    etcd.wipe(1)
    os.kill(process, signal.SIGKILL)
    eventually(lambda: "find local name" in str(etcd_container(kube, "demo-1")))
    assert not etcd_container(kube, "demo-1")["ready"]
    assert "demo-1 will not start" in etcd.wait_for("DataLost")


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


def test_a_claim_that_replaces_a_deleted_one_has_no_permit(kube, etcd, loop):
    uid = kube.uid("PersistentVolumeClaim", "etcd-data-demo-2")
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-2")
    assert "etcd-data-demo-2: the claim was deleted" in etcd.wait_for("ClaimDeleted")
    kube.delete("Pod", "demo-2")
    assert "demo-2 will not start" in etcd.wait_for("DataLost")
    assert kube.uid("PersistentVolumeClaim", "etcd-data-demo-2") != uid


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
