"""What a cluster's rules and limits put in the way is named in status, and mending it is enough."""

import json
import shutil
from contextlib import closing

import pytest

from tests.support.disasters import claim_uids, recover, request, wait_until_recovered
from tests.support.etcd import etcd_cluster
from tests.support.objects import manifest
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily
from tests.support.writer import Client


def memory_limit(amount):
    """For the members alone."""
    limits = {"resources": {"limits": {"memory": amount}}}
    spec = {"initContainers": [{"name": "gate"} | limits], "containers": [{"name": "etcd"} | limits]}
    return [{"target": {"kind": "StatefulSet"}, "merge": {"spec": {"template": {"spec": spec}}}}]


def on_small_volumes(size):
    return {"storageClassName": "small", "volumeSizeRequest": size}


def test_a_kind_that_is_not_installed_holds_up_no_repair_and_no_recovery(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create()
    members = etcd.member_ids()
    etcd.edit(monitoring={"alerts": False})
    assert "PodMonitor" in etcd.wait_for("KindNotInstalled")
    etcd.lose(2)
    eventually(lambda: etcd.steps("LearnerPromoted"))
    assert etcd.member_ids()["demo-2"] != members["demo-2"]
    etcd.wait_for("KindNotInstalled")

    etcd.lose(0, 1)
    etcd.wait_for("DataLost")
    request(etcd, "now")
    eventually(lambda: etcd.status()["recovery"]["phase"] == "Done", 400)
    assert "PodMonitor" in etcd.wait_for("KindNotInstalled")
    etcd.assert_keys_are_there("demo-0.demo")


def test_a_recovery_whose_pods_would_be_refused_stops_no_member(kube, etcd, start_loop):
    # The members fill it, so a Job fits only once they have stopped.
    kube.create(manifest("v1", "ResourceQuota", spec={"hard": {"limits.memory": "1Gi"}}))
    start_loop(ETCD)
    etcd.create(size=2, patches=memory_limit("512Mi"))
    etcd.lose(0)
    etcd.wait_for("DataLost")
    survivor = etcd.pods()["demo-1"]
    request(etcd, "now")
    message = etcd.wait_for("RecoveryFailed")
    assert all(words in message for words in ("must specify limits.memory", "spec.allPods"))
    assert etcd.pods()["demo-1"] == survivor

    etcd.edit(patches=None, allPods={"resources": {"limits": {"memory": "256Mi"}}})
    wait_until_recovered(etcd)
    etcd.assert_keys_are_there()


def test_a_recovery_that_runs_out_of_room_finishes_once_the_volume_has_grown(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=2, storageSpec=on_small_volumes("180Mi"))
    with closing(Client(etcd)) as client:
        client.fill([f"big{number}" for number in range(36)], 1000)
    etcd.write_keys()
    etcd.lose(0)
    etcd.wait_for("DataLost")
    request(etcd, "now")
    assert "Raise spec.storageSpec.volumeSizeRequest" in etcd.wait_for("RecoveryFailed")
    assert len(list(etcd.volume(1).glob("restoring-*"))) <= 1
    etcd.edit(storageSpec={"volumeSizeRequest": "512Mi"})
    wait_until_recovered(etcd)
    assert len(etcd.etcdctl("get", "--prefix", "big", "--keys-only").split()) == 36
    assert [path.name for path in etcd.volume(1).iterdir()] == ["data"]


def test_the_first_defragmentation_that_fills_a_volume_is_the_last_until_they_grow(kube, etcd, start_loop):
    loop = start_loop(ETCD)
    etcd.create(storageSpec=on_small_volumes("320Mi"), etcdOptions=["--quota-backend-bytes=100000000"])
    loop.stop()
    with closing(Client(etcd)) as client:
        client.fill([f"{'gone' if number < 30 else 'kept'}{number}" for number in range(50)], 1000)
    etcd.etcdctl("del", "--prefix", "gone")
    etcd.etcdctl(
        "compact", "--physical", str(json.loads(etcd.etcdctl("get", "x", "-w", "json"))["header"]["revision"])
    )
    etcd.write_keys()
    # How large etcd's file has grown depends on the timing of its commits, so the room is set afterwards.
    for ordinal in range(3):
        space = shutil.disk_usage(etcd.volume(ordinal))
        assert space.total == 320 << 20
        (etcd.volume(ordinal) / "ballast").write_bytes(bytes(space.free - (10 << 20)))
    loop = start_loop(ETCD)
    assert "Raise spec.storageSpec.volumeSizeRequest to" in etcd.wait_for("DefragmentationFailed")

    def tried():
        return str(kube.list("PersistentVolumeClaim")).count("'etcd.template-reconciler.dev/defragmented'")

    loop.stop()
    start_loop(ETCD)
    steadily(lambda: tried() == 1, 5)
    assert sum(restarts > 0 for _, restarts in etcd.pods().values()) <= 1
    etcd.change(storageSpec={"volumeSizeRequest": "512Mi"})
    eventually(lambda: tried() == 3)


def test_a_pod_that_a_limit_range_refuses_halts_the_rollout_with_its_words(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=2, patches=memory_limit("512Mi"))
    kube.create(
        manifest("v1", "LimitRange", spec={"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]})
    )
    etcd.edit(patches=memory_limit("2Gi"))
    message = etcd.wait_for("RolloutHalted")
    assert all(words in message for words in ("has no pod", "maximum memory usage per Container is 1Gi"))
    assert kube.condition("EtcdCluster", "demo", "Degraded")["status"] == "True"
    etcd.change(patches=memory_limit("512Mi"))


def test_a_recovery_names_the_pod_that_does_not_go(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1)
    etcd.lose(0)
    etcd.wait_for("DataLost")
    kube.patch("Pod", "demo-0", {"metadata": {"finalizers": ["example.com/slow"]}})
    request(etcd, "now")
    eventually(lambda: "demo-0 is held by the finalizer example.com/slow" in etcd.wait_for("Recovering"))
    assert kube.condition("EtcdCluster", "demo", "Degraded")["status"] == "True"
    kube.patch("Pod", "demo-0", {"metadata": {"finalizers": None}})
    assert "no volume holds data, and there is no backup" in etcd.wait_for("RecoveryFailed")


def test_a_resource_that_is_replaced_during_a_recovery_says_where_the_data_is(kube, etcd, start_loop):
    loop = start_loop(ETCD)
    etcd.create(size=2)
    etcd.lose(0)
    etcd.wait_for("DataLost")
    request(etcd, "first")
    eventually(
        lambda: any(
            "compare" in job["metadata"]["name"] and job["metadata"]["name"].endswith("-1")
            for job in kube.list("Job")
        )
    )
    loop.kill()
    eventually(lambda: list(etcd.volume(1).glob("before-recovery/*/member")))
    claims = claim_uids(kube)
    kube.kubectl("replace", "--force", "-f-", stdin=json.dumps(etcd_cluster(size=2)))
    start_loop(ETCD)
    eventually(lambda: "demo-1 has data in before-recovery/" in etcd.wait_for("DataLost"))
    assert claim_uids(kube) == claims
    recover(etcd)
    etcd.assert_keys_are_there()


@pytest.mark.own_cluster(has_default_class=False)
def test_without_a_default_storage_class_status_says_so_and_naming_one_is_enough(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create_from_example()
    eventually(lambda: "there is no default storage class" in etcd.wait_for("Bootstrapping"))
    etcd.change(storageSpec={"storageClassName": "standard"})
    etcd.write_keys()


def test_a_step_that_waits_for_an_object_is_not_reported_as_taken(kube, etcd, start_loop):
    kube.forbid_new("statefulsets.apps")
    loop = start_loop(ETCD)
    etcd.create_from_example()
    message = etcd.wait_for("Forbidden")
    assert all(words in message for words in ("exceeded quota", "the step VolumesReserved waits"))
    assert ("created the claim" in str(etcd.status()) + loop.log, claim_uids(kube)) == (False, {})


def test_without_the_permission_to_list_events_status_says_where_the_cause_is(kube, etcd, proxy, start_loop):
    kube.forbid_new("pods")
    proxy.add(r"GET .*/events\?", status=403)
    start_loop(ETCD, kubeconfig=proxy.kubeconfig)
    etcd.create_from_example()
    hint = "see `kubectl describe StatefulSet/demo`, as the reconciler may not list events"
    eventually(lambda: hint in etcd.wait_for("Bootstrapping"))


def test_a_new_cluster_with_a_flag_that_its_version_has_dropped_gets_no_claim(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(etcd_cluster(version="3.7.1", etcdOptions=["--experimental-corrupt-check-time=1h"]))
    assert "use --corrupt-check-time" in etcd.wait_for("RenderFailed")
    assert claim_uids(kube) == {}


def test_a_misspelt_patch_stops_no_repair_and_hides_no_lost_quorum(kube, etcd, loop):
    etcd.edit(patches=[{"target": {"kind": "StatefulSet"}, "merge": {"spec": {"minReadySecond": 5}}}])
    assert "minReadySecond" in etcd.wait_for("Invalid")
    etcd.lose(2)
    eventually(lambda: etcd.steps("LearnerPromoted"))
    eventually(lambda: etcd.wait_for("Invalid").endswith("healed from generation 1)"))
    etcd.assert_keys_are_there("demo-2.demo")
    etcd.lose(1, 2)
    assert "minReadySecond" in etcd.wait_for("DataLost")
