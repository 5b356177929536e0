"""The archive with real pods, a real S3 server, TLS and authentication."""

import os
import random
import signal
import time
from contextlib import closing
from functools import partial

import pytest
from archive import times

from reconciler.etcd.disasters.archive import MAX_LAG_SECONDS
from testbed.conda_images import PYTHON
from tests.support.changes import RandomWriter, b64, keys_at, revision_of
from tests.support.disasters import recover
from tests.support.etcd import NEVER, Etcd, etcd_cluster
from tests.support.network import fetch, free_port
from tests.support.packs import ETCD
from tests.support.runbook import run_commands_under, spec_under
from tests.support.waiting import eventually
from tests.support.writer import Client

pytestmark = pytest.mark.parametrize("store", ["s3"], indirect=True)
PAGE = {"page": "etcd-archive.md"}
ARCHIVER = "--selector=app.kubernetes.io/component=archiver"


@pytest.fixture
def spec(etcd, store, testbed):
    PYTHON.import_into(testbed)
    backup = {"continuous": spec_under("Turning it on", **PAGE)["backup"]["continuous"]}
    return etcd.secure() | {"backup": backup | store.spec | NEVER}


def caller(etcd):
    return Client(etcd.for_another_thread())


def ask(etcd, question, *arguments):
    def attempt():
        with closing(caller(etcd)) as client:
            try:
                client.connect()
                return [question(partial(client.call, seconds=60), *arguments)]
            except OSError as error:
                raise AssertionError(error) from None

    return eventually(attempt)[0]


def wait_until_archived(etcd):
    revision = ask(etcd, revision_of)
    eventually(lambda: etcd.status()["archive"]["lastRevision"] >= revision)
    return revision


def restore(etcd, spec, name, **target):
    source = {"s3": spec["backup"]["s3"] | {"prefix": f"{etcd.kube.namespace}/demo"}}
    etcd.kube.create(etcd_cluster(name, size=1, tls=spec["tls"], auth=spec["auth"], restore=source | target))
    copy = Etcd(etcd.kube, name)
    copy.password = etcd.password
    return copy


def keys_of(copy):
    copy.wait_for()
    keys = ask(copy, keys_at)
    copy.kube.delete("EtcdCluster", copy.name)
    return keys


def segments_in(store):
    return sorted(name for name in store.names(recursively=True) if name.endswith(".jsonl.gz"))


@pytest.mark.parametrize("restores", [1, pytest.param(10, marks=pytest.mark.long)])
def test_any_revision_comes_back_though_the_archiver_and_the_leader_were_killed(
    kube, etcd, store, spec, start_loop, restores
):
    port = free_port()
    start_loop(ETCD, flags=[f"--listen=127.0.0.1:{port}"])
    etcd.create(**spec)
    etcd.wait_for("Archiving", "Archived")
    with closing(caller(etcd)) as client, RandomWriter(client.call).in_the_background(client.close) as writer:
        writer.wait_for_more()
        os.kill(etcd.process_id(int(etcd.leader()[-1])), signal.SIGKILL)
        writer.wait_for_more()
        os.kill(etcd.archiver_process_id(), signal.SIGKILL)
        writer.wait_for_more()
        wait_until_archived(etcd)
        kube.kubectl("delete", "pod", ARCHIVER)
        writer.wait_for_more()
    before_the_mistake, moment = wait_until_archived(etcd), time.time()
    etcd.etcdctl("del", "--prefix", "/a/")
    last = wait_until_archived(etcd)

    first = etcd.status()["archive"]["firstRevision"]
    ends = [[int(part) for part in name.rpartition("/")[2].split("-")[:2]] for name in segments_in(store)]
    assert [revision for start, end in ends for revision in range(start, end + 1)] == [
        *range(ends[0][0], last + 1)
    ]
    labels = f'{{controller="etcdcluster",name="demo",namespace="{kube.namespace}"}}'
    for name, value in {
        "first_revision": first,
        "last_revision": last,
        "lag_seconds": 0,
        "failing": 0,
    }.items():
        eventually(lambda: f"etcd_archive_{name}{labels} {value:.1f}\n" in fetch(port, "/metrics").text)  # noqa: B023

    for revision in random.Random(0).sample(range(first, last), restores):
        copy = restore(etcd, spec, f"at-{revision}", toRevision=revision)
        assert keys_of(copy) == ask(etcd, keys_at, revision)
    copy = restore(etcd, spec, "before", toTime=times.text_of(moment, "milliseconds"))
    eventually(lambda: copy.status()["restoredRevision"] == before_the_mistake)
    assert keys_of(copy) == ask(etcd, keys_at, before_the_mistake) != ask(etcd, keys_at)


def test_after_losing_every_volume_no_write_older_than_the_lag_is_missing(kube, etcd, spec, any_loop):
    etcd.create(size=2, **spec)
    etcd.wait_for("Archiving", "Archived")
    lineage, written = etcd.status()["archive"]["lineage"], {}
    with closing(caller(etcd)) as client:
        while not written or time.time() < min(written.values()) + 1.5 * MAX_LAG_SECONDS:
            client.put(key := f"written/{len(written)}", b"x", seconds=60)
            written[key] = time.time()
            time.sleep(0.1)
    # The archiver is lost with the rest, and so cannot store what it still has.
    os.kill(etcd.archiver_process_id(), signal.SIGKILL)
    lost_at = time.time()
    etcd.lose(0, 1)
    recover(etcd)

    assert {key for key, when in written.items() if when < lost_at - MAX_LAG_SECONDS} <= etcd.dump()[1].keys()
    assert "and the archive up to revision" in etcd.status()["recovery"]["source"]
    wait_until_archived(etcd)
    assert etcd.status()["archive"]["lineage"] != lineage


def test_latest_finds_the_archive_by_itself_and_a_damaged_one_stalls_and_fails_the_drill(
    kube, etcd, store, spec, start_loop
):
    start_loop(ETCD)
    etcd.create(size=1, **spec | {"backup": spec["backup"] | {"drill": NEVER}})
    etcd.wait_for("Archiving", "Archived")
    first_backup = etcd.status()["archive"]["lastSnapshot"]
    kube.patch("Secret", "root", {"data": {"password": b64("second password")}})
    etcd.password = "second password"
    eventually(lambda: etcd.status()["archive"]["lastSnapshot"] != first_backup)
    etcd.etcdctl("put", "good", "yes")
    good = wait_until_archived(etcd)
    etcd.etcdctl("put", "newest", "yes")
    last = wait_until_archived(etcd)
    run_commands_under("Restore drills", kube)
    assert f"at revision {last}, in " in etcd.wait_for("DrillSucceeded", "Restorable")

    copy = restore(etcd, spec, "latest")
    assert keys_of(copy) == ask(etcd, keys_at)

    store.write(segments_in(store)[-1], b"spoilt")
    kube.kubectl("create", "job", "--from=cronjob/demo-drill", "damaged")
    copy = restore(etcd, spec, "damaged")
    advice = f"is damaged. The last good revision is {good}: to restore that, set restore.toRevision"
    assert advice in copy.wait_for("RestoreFailed")
    assert advice in etcd.wait_for("DrillFailed", "Restorable")
    assert not copy.pods()
    copy.edit(restore={"toRevision": good})
    assert keys_of(copy) == ask(etcd, keys_at, good)


@pytest.mark.long
def test_an_outage_of_the_store_and_a_frozen_member_show_in_status_and_lose_nothing(
    kube, etcd, store, spec, start_loop
):
    start_loop(ETCD)
    etcd.create(**spec)
    etcd.wait_for("Archiving", "Archived")
    with closing(caller(etcd)) as client, RandomWriter(client.call).in_the_background(client.close) as writer:
        kube.patch("Secret", "s3", {"data": {"AWS_ACCESS_KEY_ID": b64("reader")}})
        kube.kubectl("delete", "pod", ARCHIVER)
        eventually(lambda: "cannot write to backups/" in etcd.wait_for("ArchiveBehind", "Archived"))
        etcd.wait_for()
        kube.patch("Secret", "s3", {"data": {"AWS_ACCESS_KEY_ID": b64("writer")}})
        kube.kubectl("delete", "pod", ARCHIVER)
        etcd.wait_for("Archiving", "Archived")
        archiver = etcd.archiver_process_id()
        # One of them has the watch.
        for ordinal in range(3):
            with etcd.frozen(ordinal):
                writer.wait_for_more()
                wait_until_archived(etcd)
            etcd.wait_for()
    last = wait_until_archived(etcd)
    assert etcd.archiver_process_id() == archiver
    assert keys_of(restore(etcd, spec, "copy", toRevision=last)) == ask(etcd, keys_at, last)

    etcd.edit(size=0)
    etcd.wait_for("Hibernating", "Archived")
    eventually(lambda: not kube.list("Pod"))
    etcd.change(size=3, backup={"continuous": False})
    assert (kube.list("Deployment"), list(etcd.status()["archive"])) == ([], ["lastSnapshot"])
