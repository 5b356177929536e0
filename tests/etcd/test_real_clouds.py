"""Zones, house rules and encrypted buckets."""

import pytest

from tests.support.disasters import recover, values_flag
from tests.support.etcd import NEVER, etcd_cluster
from tests.support.house_rules import USER
from tests.support.kms import kms_in_front_of
from tests.support.objects import claim
from tests.support.packs import ETCD
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually


def zone_of(kube, claim_name):
    return kube.get("PersistentVolumeClaim", claim_name)["metadata"]["annotations"][
        "volume.kubernetes.io/selected-node"
    ]


@pytest.mark.own_cluster(nodes=3)
def test_a_secured_cluster_lives_its_whole_life_on_three_nodes_under_house_rules(
    kube, etcd, house_rules, start_loop, tmp_path
):
    house_rules.enforce_all(defaults=False)
    start_loop(ETCD, flags=[values_flag(tmp_path, {"assignsUsers": True})])
    kube.create(claim() | {"metadata": {"name": "backups"}})
    spec = etcd.secure() | {
        "backup": {"claim": {"name": "backups"}} | NEVER,
        "allPods": {"resources": {"limits": {"cpu": "1", "memory": "512Mi"}}},
    }
    etcd.create(size=1, **spec)
    etcd.change(size=3)
    snapshot = etcd.back_up()
    assert (etcd.volume(0) / "data/member").stat().st_uid == USER

    run_commands_under("Restore", kube)
    kube.create(etcd_cluster(restore={}, **spec))
    etcd.wait_for()
    assert etcd.status()["restoredFrom"] == snapshot
    assert (
        len({pod["spec"]["nodeName"] for pod in kube.list("Pod") if pod["metadata"]["name"] in etcd.pods()})
        == 3
    )
    etcd.etcdctl("put", "after", "the backup")
    etcd.write_keys()
    keys = etcd.dump("demo-2.demo")[1]

    etcd.lose(0, 1)
    recover(etcd)
    assert (etcd.status()["recovery"]["source"], etcd.dump("demo-0.demo")[1]) == ("demo-2", keys)


@pytest.mark.own_cluster(nodes=2)
def test_a_recovery_from_backups_in_another_zone_can_be_scheduled(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(claim() | {"metadata": {"name": "backups"}})
    kube.kubectl("cordon", "node-2")
    etcd.create(size=1)
    kube.kubectl("uncordon", "node-2")
    kube.kubectl("cordon", "node-1")
    etcd.change(backup={"claim": {"name": "backups"}} | NEVER)
    snapshot = etcd.back_up()
    kube.kubectl("uncordon", "node-1")
    assert zone_of(kube, "backups") != zone_of(kube, "etcd-data-demo-0")
    etcd.lose(0)
    recover(etcd)
    assert etcd.status()["recovery"]["source"] == snapshot
    etcd.assert_keys_are_there()


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_bucket_whose_etags_are_no_md5_takes_backups_and_gives_them_back(kube, etcd, store, start_loop):
    start_loop(ETCD)
    with kms_in_front_of(kube.cluster, store.spec["s3"]["endpoint"]) as bucket:
        backup = {"s3": store.spec["s3"] | {"endpoint": bucket.endpoint}} | NEVER
        etcd.create(size=1, backup=backup)
        kube.kubectl("create", "job", "--from=cronjob/demo-backup", "now")
        eventually(lambda: "backup" in etcd.status())
        assert list(etcd.status()["backup"]) == ["lastSnapshot", "lastSuccessTime"], etcd.status()["backup"]
        run_commands_under("Restore", kube)
        kube.create(etcd_cluster(size=1, backup=backup, restore={}))
        etcd.wait_for()
        etcd.assert_keys_are_there()
        assert bucket.etags_replaced
