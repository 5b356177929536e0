"""The release creates resources, and the work tree takes them over."""

import json
import shutil
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.loop.test_webapp import App, migration
from tests.support import release
from tests.support.etcd import NEVER, Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.objects import manifest
from tests.support.packs import ETCD, ROOT
from tests.support.stores import ClaimStore
from tests.support.waiting import eventually

# The release cannot add a member to a later etcd that has authentication on.
VERSION = "v3.5.16"
ACCOUNT = "template-reconciler"


def next_revision(pack, folder):
    """The work tree's pack, under a digest that is never the release's, so that it must be rolled out."""
    copy = shutil.copytree(pack, folder / pack.name)
    with (copy / "pack.yaml").open("a") as definition:
        definition.write("# The next release.\n")
    return copy


def what_must_last(kube):
    """Each entry changes if a pod restarts, a Job runs again, or a claim or a secret value is replaced."""
    found = {}
    for pod in kube.list("Pod"):
        if pod["metadata"]["ownerReferences"][0]["kind"] != "Job":
            restarts = [item["restartCount"] for item in pod["status"]["containerStatuses"]]
            metadata = pod["metadata"]
            found["Pod", metadata["name"]] = metadata["uid"], metadata.get("deletionTimestamp"), restarts
    for item in kube.list("Secret"):
        found |= {
            ("Secret", item["metadata"]["name"], key): value for key, value in item.get("data", {}).items()
        }
    migrations = [job for job in kube.list("Job") if "-migrate-" in job["metadata"]["name"]]
    for item in [*migrations, *kube.list("PersistentVolumeClaim"), *kube.list("ReplicaSet")]:
        found["uid", item["metadata"]["name"]] = item["metadata"]["uid"]
    return found


def changed(kube, before):
    now = what_must_last(kube)
    # A Secret may gain keys, but a new ReplicaSet is a restart that has yet to finish.
    return [
        key
        for key in before | now
        if now.get(key) != before.get(key) and (key in before or key[0] != "Secret")
    ]


def revision(kube, kind, name):
    return kube.get(kind, name)["status"]["packDigest"]


def wait_for_rollout(kube, kind, name, old_revision):
    eventually(lambda: revision(kube, kind, name) != old_revision)
    eventually(lambda: "rollout" not in kube.get(kind, name)["status"])
    kube.wait_for(kind, name)


def assert_heals(kube, kind, name):
    uid = kube.uid(kind, name)
    kube.delete(kind, name)
    eventually(lambda: kube.uid(kind, name) != uid)


def assert_a_change_rolls_the_members(etcd):
    pods = etcd.pods()
    etcd.change(etcdOptions=["--snapshot-count=20000"])
    assert [name for name, pod in etcd.pods().items() if pod[0] == pods[name][0]] == []
    assert all("--snapshot-count=20000" in str(etcd.kube.get("Pod", name)["spec"]) for name in pods)
    etcd.assert_keys_are_there()


def scrape(kube, port):
    fetch = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/metrics').read().decode())"
    command = kube.cluster.inside(sys.executable, "-c", fetch)
    text = subprocess.run(command, env=kube.cluster.environment(), text=True, capture_output=True).stdout
    return list(text_string_to_metric_families(text))


def metric_names(families):
    return {
        (family.type, sample.name, label)
        for family in families
        for sample in family.samples
        for label in ["", *sample.labels]
    }


def install_the_release(kube, pack, file):
    """Its CRDs and RBAC, also for `pack`. Returns its account's kubeconfig, for the pods' network."""
    home, config = Kube(kube.cluster, ACCOUNT), release.source() / "config"
    for name in (
        "crds/crds.yaml",
        "cluster/namespace.yaml",
        "base/service-account.yaml",
        "cluster/rbac.yaml",
    ):
        home.kubectl("apply", "--server-side", "-f", config / name)
    for command in (["crd"], ["rbac", "--name=further-pack"]):
        home.kubectl("apply", "-f-", stdin=release.output(*command, "--packs", pack))
    for kind in ("EtcdCluster", "WebApp", "Sample"):
        kube.wait_until_served(kind)
    kubeconfig = json.loads((kube.cluster.home / "kubeconfig-inside").read_text())
    kubeconfig["users"][0]["user"] = {"token": home.kubectl("create", "token", ACCOUNT).strip()}
    file.write_text(json.dumps(kubeconfig))
    return file


@pytest.mark.own_cluster
def test_under_the_released_rbac_and_crds_nothing_restarts_and_all_goes_on_working(
    kube, fleet, start_loop, tmp_path
):
    def as_installed(port):
        """The flags of the released Deployment, but for --install-crds."""
        flags = ["--leader-elect", f"--installation={ACCOUNT}/{ACCOUNT}", "--max-updating=1"]
        flags += [f"--listen=127.0.0.1:{port}"]
        return {"flags": flags, "kubeconfig": kubeconfig, "inside": True, "namespaces": []}

    kubeconfig = install_the_release(kube, fleet.write_pack("good1"), tmp_path / "kubeconfig")
    old = release.start(start_loop, "bundled:etcd", "bundled:webapp", fleet.folder, **as_installed(18081))
    etcd, app, store = Etcd(kube), App(kube), ClaimStore(kube)
    app.apply(env={"GREETING": "hello"}, migration=migration("true"))
    fleet.create(2)
    secured = etcd.secure() | {"version": VERSION}
    etcd.create(backup=store.spec | NEVER, **secured)
    old_backup, keys = etcd.back_up(), etcd.dump()[1]
    app.wait_for()
    fleet.wait_until_all_run("good1", 2)
    fleet.write_pack("fatal")
    (pinned,) = eventually(lambda: fleet.with_reason("RolloutHalted", "Pinned"))
    before, members, old_metrics = what_must_last(kube), etcd.member_ids(), metric_names(scrape(kube, 18081))
    assert ("gauge", "template_reconciler_etcd_backup_failing", "name") in old_metrics
    revisions = {key: revision(kube, *key) for key in (("EtcdCluster", "demo"), ("WebApp", "shop"))}

    # As in a rolling update, the new process starts beside the old one and takes over its Lease.
    packs = [next_revision(pack, tmp_path) for pack in (ETCD, ROOT / "templates/webapp")]
    start_loop(*packs, fleet.folder, install=False, **as_installed(18082))
    eventually(lambda: scrape(kube, 18082))
    old.stop()
    for key, old_revision in revisions.items():
        wait_for_rollout(kube, *key, old_revision)
    assert changed(kube, before) == []

    kube.delete("ConfigMap", pinned)
    kube.patch("Sample", pinned, {"spec": {"text": "new"}})
    eventually(lambda: kube.get("ConfigMap", pinned)["data"] == {"version": "good1", "text": "new"})
    assert fleet.with_reason("RolloutHalted", "Pinned") == [pinned]

    for name in ("demo-client", "shop"):
        assert_heals(kube, "Service", name)
    eventually(lambda: app.page() == "hello")
    eventually(lambda: etcd.etcdctl("put", "later", "in the new backup only"))
    new_backup = etcd.back_up()
    assert store.names() == sorted([old_backup, new_backup])
    etcd.wait_for()
    assert (changed(kube, before), etcd.member_ids()) == ([], members)
    assert old_metrics - metric_names(scrape(kube, 18082)) == set()

    source = {"claim": store.spec["claim"] | {"prefix": f"{kube.namespace}/demo"}, "snapshot": old_backup}
    kube.create(etcd_cluster("restored", size=1, restore=source, **secured))
    # This member's pod is still the one that the release made.
    etcd.lose_and_wait_for_new_member(1)
    restored = Etcd(kube, "restored")
    restored.password = etcd.password
    restored.wait_for()
    assert restored.dump()[1] == keys

    assert_a_change_rolls_the_members(etcd)
    assert [key for key in changed(kube, before) if key[0] == "Secret"] == []
    # A feature that lacks a permission may find that out by reading, and must then take no step.
    requests = [sample.labels for family in scrape(kube, 18082) for sample in family.samples]
    assert {labels["method"] for labels in requests if labels.get("code") == "403"} <= {"GET"}


def test_the_new_driver_serves_the_released_etcd_pack_until_the_new_one_is_rolled_out(
    kube, start_loop, tmp_path
):
    """With the work tree's CRDs, as after an upgrade with --install-crds."""
    home = Kube(kube.cluster, f"{kube.namespace}-system")
    kube.create(manifest("v1", "Namespace", home.namespace))
    kube.enforce_restricted_pods()
    install_crds(kube, ETCD)
    options = {"flags": [f"--installation={home.namespace}/one", "--max-updating=1"], "inside": True}
    old = release.start(start_loop, "bundled:etcd", **options)
    etcd = Etcd(kube)
    etcd.create(size=1, version=VERSION, backup=ClaimStore(kube).spec | NEVER, **etcd.secure())
    before, old_revision = what_must_last(kube), revision(kube, "EtcdCluster", "demo")
    old.stop()

    # No resource moves to a revision that cannot be stored.
    home.create(manifest("v1", "ResourceQuota", "full", spec={"hard": {"count/controllerrevisions.apps": 0}}))
    eventually(lambda: home.get("ResourceQuota", "full")["status"]["used"])
    start_loop(next_revision(ETCD, tmp_path), install=False, **options)
    etcd.wait_for("RevisionNotStored", "Pinned")
    assert_heals(kube, "Service", "demo-client")
    etcd.back_up()
    etcd.wait_for()
    assert changed(kube, before) == []

    assert_a_change_rolls_the_members(etcd)
    etcd.change(size=2)
    etcd.assert_keys_are_there("demo-1.demo")
    assert revision(kube, "EtcdCluster", "demo") == old_revision

    before = what_must_last(kube)
    home.delete("ResourceQuota", "full")
    wait_for_rollout(kube, "EtcdCluster", "demo", old_revision)
    assert changed(kube, before) == []
