from contextlib import closing

import pytest

from tests.support.etcd import NEVER, OLD, Etcd, etcd_cluster
from tests.support.packs import ETCD
from tests.support.processes import mebibytes
from tests.support.runbook import run_commands_under, spec_under
from tests.support.waiting import eventually, steadily
from tests.support.writer import Client


@pytest.mark.parametrize(
    ("store", "is_secured"),
    [
        ("claim", False),
        ("s3", True),
        pytest.param("claim", True, marks=pytest.mark.long),
        pytest.param("s3", False, marks=pytest.mark.long),
    ],
    indirect=["store"],
)
def test_one_manifest_starts_empty_and_later_restores_every_key_once(
    kube, etcd, store, start_loop, is_secured
):
    start_loop(ETCD)
    spec = spec_under("Restore") | {"backup": store.spec | NEVER} | (etcd.secure() if is_secured else {})
    etcd.create(size=1, **spec)
    snapshot, (revision, keys) = etcd.back_up(), etcd.dump()
    run_commands_under("Restore", kube)

    kube.create(etcd_cluster(size=2, **spec))
    etcd.wait_for()
    assert etcd.dump("demo-1.demo")[1] == keys
    assert etcd.dump()[0] > revision + 10**9
    assert etcd.status()["restoredFrom"] == snapshot
    with pytest.raises(AssertionError, match="has been compacted"):
        etcd.etcdctl("get", "key1", f"--rev={revision}")

    etcd.etcdctl("put", "later", "kept")
    pods = etcd.pods()
    kube.kubectl("delete", "pod", *pods, "--wait=false")
    eventually(lambda: not kube.list("Job"))
    etcd.wait_until_replaced(pods)
    assert etcd.dump()[1] == keys | {"later": b"kept"}


@pytest.mark.parametrize("store", ["s3"], indirect=True)
@pytest.mark.parametrize("megabytes", [50, pytest.param(500, marks=pytest.mark.long)])
def test_a_large_database_comes_back_and_never_passes_through_the_reconciler(
    kube, etcd, store, start_loop, megabytes
):
    def digest():
        replies = (etcd.etcdctl("get", "--prefix", f"big{part}", "-w", "json") for part in range(10))
        return [hash(reply.partition('"kvs"')[2]) for reply in replies]

    loop = start_loop(ETCD, forked=False)
    etcd.create(size=1, backup=store.spec | NEVER)
    with closing(Client(etcd)) as client:
        client.fill([f"big{number % 10}/{number}" for number in range(megabytes)], 1000)
    before, memory = digest(), mebibytes(loop.process.pid)
    assert len(set(before)) == 10
    etcd.back_up()
    run_commands_under("Restore", kube)
    kube.create(etcd_cluster(size=2, backup=store.spec | NEVER, restore={}))
    eventually(lambda: "restoredFrom" in etcd.status(), 600)
    etcd.wait_for()
    assert digest() == before
    assert (etcd.volume(1) / "data/member/snap/db").stat().st_size > megabytes * 1e6
    assert mebibytes(loop.process.pid) < memory + 15


def test_a_new_cluster_asks_about_backups_and_a_bad_snapshot_starts_nothing(kube, etcd, store, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, backup=store.spec | NEVER | {"keep": 1})
    good = etcd.back_up()
    store.write("cut.db", store.read(good)[:-4096])
    run_commands_under("Restore", kube)

    kube.create(etcd_cluster(size=1, backup=store.spec | NEVER | {"keep": 1}))
    assert f"already holds backups, the newest {good}" in etcd.wait_for("BackupsExist")
    for snapshot, words in (("cut.db", "cut.db is cut short"), ("typo.db", "there is no snapshot 'typo.db'")):
        etcd.edit(restore={"snapshot": snapshot})
        assert words in etcd.wait_for("RestoreFailed")
    steadily(lambda: not etcd.pods())

    etcd.change(restore=None, backup={"startEmpty": True})
    assert etcd.dump()[1] == {}
    etcd.back_up()
    newest = etcd.back_up()
    assert store.names() == [good, newest, "cut.db"]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_store_that_cannot_be_read_is_not_taken_for_an_empty_one(kube, etcd, store, start_loop):
    start_loop(ETCD)
    restore = {"ifExists": True, "s3": store.spec["s3"] | {"bucket": "misspelt"}}
    kube.create(etcd_cluster(size=1, restore=restore))
    assert "cannot list the backups" in etcd.wait_for("BackupsUnreadable")
    assert kube.list("PersistentVolumeClaim") == []


def test_a_restore_never_overwrites_data(kube, etcd, store, stepper, start_loop):
    stepper.keep_going()
    etcd.create(size=1, backup=store.spec | NEVER)
    etcd.back_up()
    stepper.stop()
    other = Etcd(kube, "other")
    source = {"claim": {"name": "backups", "prefix": f"{kube.namespace}/demo"}}
    kube.create(etcd_cluster("other", size=1, restore=source, storageSpec={"storageClassName": "immediate"}))
    stepper.step_until("VolumesReserved")
    eventually(other.volume(0).exists)
    (other.volume(0) / "data/member").mkdir(parents=True)
    (other.volume(0) / "data/member/precious").touch()
    start_loop(ETCD)
    assert "already holds data" in other.wait_for("RestoreFailed")
    assert [file.name for file in (other.volume(0) / "data/member").iterdir()] == ["precious"]


def test_moving_in_from_a_plain_snapshot_with_authentication_on(kube, etcd, store, any_loop):
    old = Etcd(kube, "old")
    old.create(size=1, version=OLD)
    for command in ("user add root:old-password", "user grant-role root root", "auth enable"):
        old.etcdctl(*command.split())
    old.password = "old-password"
    old.etcdctl("snapshot", "save", str(store.root / "old.db"))
    (store.root / "old.db").chmod(0o644)
    kube.create(
        etcd_cluster(**spec_under("By snapshot", page="etcd-moving-in.md") | etcd.secure("old-password"))
    )
    etcd.wait_for()
    assert etcd.dump("demo-2.demo")[1] == old.dump()[1]


def test_the_password_of_a_deleted_cluster_does_not_turn_a_snapshots_authentication_off(
    kube, etcd, store, start_loop
):
    start_loop(ETCD)
    etcd.create(size=1, backup=store.spec | NEVER, auth=etcd.secure()["auth"])
    etcd.back_up()
    run_commands_under("Restore", kube)
    kube.create(etcd_cluster(size=1, restore=store.spec))
    etcd.wait_for()
    etcd.password = None
    with pytest.raises(AssertionError, match="user name is empty"):
        etcd.etcdctl("get", "key1")
