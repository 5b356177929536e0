"""Asking for a recovery, and copying volumes as backup tools do."""

import json
import subprocess

from tests.support.etcd import Etcd
from tests.support.kube import Kube
from tests.support.objects import claim
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually

PREFIX = "etcd.template-reconciler.dev/"
RECOVER = PREFIX + "recover"
RECONCILER_IMAGE = {"images": {"reconciler": "template-reconciler:0.1.0"}}


def values_flag(folder, values):
    (folder / "values.json").write_text(json.dumps(values))
    return f"--values={folder / 'values.json'}"


def request(etcd, value):
    etcd.kube.patch("EtcdCluster", "demo", {"metadata": {"annotations": {RECOVER: value}}})
    eventually(lambda: value in etcd.status()["recoverRequests"])


def wait_until_recovered(etcd):
    eventually(lambda: etcd.status()["recovery"]["phase"] == "Done", 400)
    etcd.wait_for()


def recover(etcd, heading="Lost quorum"):
    """By the manual's own commands."""
    old_id = etcd.status().get("clusterID")
    run_commands_under(heading, etcd.kube)
    wait_until_recovered(etcd)
    assert etcd.status()["clusterID"] != old_id


def hibernate(etcd):
    etcd.edit(size=0)
    eventually(lambda: etcd.kube.condition("EtcdCluster", "demo")["status"] == "True")


def claim_uids(kube):
    return {item["metadata"]["name"]: item["metadata"]["uid"] for item in kube.list("PersistentVolumeClaim")}


def copy_folder(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


def in_another_namespace(kube):
    other = Kube(kube.cluster, f"{kube.namespace}-copy")
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other.namespace}})
    return Etcd(other)


def copy_claims(original, copy, ordinals, without=()):
    """With their labels, their data, and their annotations but those named."""
    for ordinal in ordinals:
        metadata = original.kube.get("PersistentVolumeClaim", f"etcd-data-demo-{ordinal}")["metadata"]
        records = {key: text for key, text in metadata["annotations"].items() if key.startswith(PREFIX)}
        kept = {key: text for key, text in records.items() if key.removeprefix(PREFIX) not in without}
        identity = {"name": metadata["name"], "labels": metadata["labels"], "annotations": kept}
        copy.kube.create(claim(storageClassName="immediate") | {"metadata": identity})
        eventually(copy.volume(ordinal).exists)
    with original.frozen(*ordinals):
        for ordinal in ordinals:
            copy_folder(original.volume(ordinal) / "data", copy.volume(ordinal))
