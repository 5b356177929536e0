import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.etcd import NEVER, NEW, OLD
from tests.support.network import fetch, free_port
from tests.support.packs import ETCD, cli
from tests.support.runbook import spec_under
from tests.support.stores import SECRET_KEY
from tests.support.waiting import eventually, steadily


def start_backup(kube, name):
    kube.kubectl("create", "job", "--from=cronjob/demo-backup", name)


def make_a_backup_due(etcd):
    """The CronJob controller makes up for a time that it has missed, so no real minute need pass."""
    due = datetime.now(UTC) - timedelta(minutes=1)
    schedule = f"{due.minute} {due.hour} * * *"
    etcd.edit(backup={"schedule": schedule})
    eventually(lambda: etcd.kube.get("CronJob", "demo-backup")["spec"]["schedule"] == schedule)
    status = {"lastScheduleTime": (due - timedelta(hours=1)).isoformat()}
    etcd.kube.patch("CronJob", "demo-backup", {"status": status}, subresource="status")


def test_the_schedule_backs_up_with_a_member_down_and_retention_removes_only_its_own(etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(backup=store.spec | NEVER | {"keep": 2})
    assert etcd.wait_for("NoBackupYet", "BackedUp") == ""
    first = etcd.back_up()
    others = ["20200101T000000Z-0123abcd-xxxxx.db", "notes.txt", first + ".copy"]
    for name in others:
        store.write(name, b"not this cluster's")
    with etcd.frozen(1):
        eventually(lambda: etcd.status()["readyReplicas"] == 2)
        second = etcd.back_up()
        make_a_backup_due(etcd)
        eventually(lambda: etcd.status()["backup"]["lastSnapshot"] != second)
        third = etcd.wait_for("BackupSucceeded", "BackedUp")
    assert store.names() == sorted([*others, second, third])


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_wrong_credentials_and_a_failed_upload_show_and_lose_nothing(kube, etcd, store, start_loop):
    port = free_port()
    loop = start_loop(ETCD, flags=[f"--listen=127.0.0.1:{port}"])
    documented = spec_under("Backups")["backup"]
    documented["s3"]["endpoint"] = store.spec["s3"]["endpoint"]
    etcd.create(size=1, backup=documented | NEVER | {"keep": 1})
    good = etcd.back_up()
    for name, keys, words in [
        ("wrong", {"AWS_SECRET_ACCESS_KEY": "not-" + SECRET_KEY}, "403"),
        ("refused", {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": SECRET_KEY}, "AccessDenied"),
    ]:
        kube.patch("Secret", "s3", {"stringData": keys})
        start_backup(kube, name)
        eventually(lambda: words in etcd.wait_for("BackupFailed", "BackedUp"))  # noqa: B023
        assert "the upload failed" in etcd.status()["backup"]["lastFailure"]
    assert store.names() == [good] == [etcd.status()["backup"]["lastSnapshot"]]
    etcd.wait_for()
    labels = f'{{controller="etcdcluster",name="demo",namespace="{kube.namespace}"}}'
    assert f"template_reconciler_etcd_backup_failing{labels} 1.0" in fetch(port, "/metrics").text
    assert f"backup_last_success_timestamp_seconds{labels} 1." in fetch(port, "/metrics").text
    assert SECRET_KEY not in loop.log + str(etcd.status())

    kube.delete("Secret", "s3")
    start_backup(kube, "stuck")
    assert 'secret "s3" not found' in etcd.wait_for("BackupFailing", "BackedUp")


def test_a_minor_upgrade_waits_for_a_fresh_backup(kube, etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, version=OLD, backup=store.spec | NEVER)
    resource = kube.get("EtcdCluster", "demo")
    resource["spec"]["version"] = NEW
    flags = ["--live", "--kubeconfig", kube.cluster.kubeconfig]
    assert (
        "1. take a backup\n   2. restart demo-0"
        in cli("diff", "-", *flags, stdin=json.dumps(resource)).stdout
    )

    store.root.chmod(0o500)
    pods = etcd.pods()
    # 3.4 does not know this flag.
    etcd.edit(version=NEW, etcdOptions=["--socket-reuse-port=true"])
    assert "permission denied" in etcd.wait_for("BackupFailed")
    steadily(lambda: etcd.pods() == pods)
    store.root.chmod(0o777)
    kube.delete_and_wait("Job", *(job["metadata"]["name"] for job in kube.list("Job")))
    etcd.wait_for()
    assert (etcd.status()["currentVersion"], store.names()) == (
        NEW,
        [etcd.status()["backup"]["lastSnapshot"]],
    )


def test_a_backup_of_a_cluster_that_is_down_fails(kube, etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, backup=store.spec | NEVER)
    with etcd.frozen(0):
        start_backup(kube, "down")
        eventually(lambda: "deadline exceeded" in etcd.status()["backup"]["lastFailure"])
