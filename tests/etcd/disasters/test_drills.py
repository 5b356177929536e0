import pytest

from tests.support.etcd import NEVER, VERSIONS
from tests.support.network import fetch, free_port
from tests.support.packs import ETCD
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually


@pytest.mark.parametrize("version", VERSIONS)
def test_a_drill_restores_the_newest_backup_and_finds_one_that_is_damaged(
    kube, etcd, store, start_loop, version
):
    port = free_port()
    start_loop(ETCD, flags=[f"--listen=127.0.0.1:{port}"])
    labels = f'{{controller="etcdcluster",name="demo",namespace="{kube.namespace}"}}'

    def metric(name):
        return float(fetch(port, "/metrics").text.partition(f"etcd_drill_{name}{labels} ")[2].split()[0])

    etcd.create(size=1, version=version, backup=store.spec | NEVER | {"drill": NEVER}, **etcd.secure())
    etcd.wait_for("NoDrillYet", "Restorable")
    assert kube.get("CronJob", "demo-drill")["spec"]["suspend"]
    (revision, _), snapshot, pods = etcd.dump(), etcd.back_up(), etcd.pods()
    store.write("29990101T000000Z-0123abcd-xxxxx.db", b"another cluster's")
    eventually(lambda: not kube.get("CronJob", "demo-drill")["spec"]["suspend"])

    run_commands_under("Restore drills", kube)
    assert f"restored {snapshot}, at revision {revision}, in " in etcd.wait_for(
        "DrillSucceeded", "Restorable"
    )
    eventually(lambda: metric("duration_seconds") == etcd.status()["drill"]["seconds"] > 0)
    assert metric("failing") == 0

    whole = store.read(snapshot)
    store.write(snapshot, whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:])
    kube.kubectl("create", "job", "--from=cronjob/demo-drill", "damaged")
    assert f"{snapshot} is cut short or damaged" in etcd.wait_for("DrillFailed", "Restorable")
    eventually(lambda: metric("failing") == 1)
    etcd.wait_for()
    assert (etcd.pods(), etcd.status()["drill"]["lastSnapshot"]) == (pods, snapshot)
