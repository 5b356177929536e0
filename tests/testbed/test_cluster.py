"""The test cluster's own promises. Other tests prove little if it is kinder than a real one."""

import subprocess
import sys

import pytest

from testbed import etcd_releases
from tests.support.objects import claim, manifest
from tests.support.waiting import eventually, steadily

MIB = 1 << 20


def create_claim(kube, name, size="1Gi", **spec):
    body = claim(resources={"requests": {"storage": size}}, **spec) | {"metadata": {"name": name}}
    return kube.create(body)["metadata"]["uid"]


def phase(kube, name, kind="PersistentVolumeClaim"):
    return kube.get(kind, name)["status"]["phase"]


def start_pod(kube, name, claim_name, **spec):
    """It serves its volume over HTTP, as a user who can write there only thanks to fsGroup."""
    container = {
        "name": "main",
        "image": "busybox:1.37",
        "command": ["httpd", "-f", "-p", "8080", "-h", "/data"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    spec |= {
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}],
        "securityContext": {"runAsUser": 1234, "fsGroup": 5678},
        "terminationGracePeriodSeconds": 1,
    }
    kube.create(manifest("v1", "Pod", spec=spec) | {"metadata": {"name": name, "labels": {"app": name}}})


def run_in(kube, pod, script):
    """The output, or None if the script fails."""
    result = kube.kubectl("exec", pod, "--", "sh", "-ec", script, check=False)
    return None if result.returncode else result.stdout


def wait_until_running(kube, pod):
    eventually(lambda: phase(kube, pod, "Pod") == "Running")


def grow(kube, name, size):
    kube.patch("PersistentVolumeClaim", name, {"spec": {"resources": {"requests": {"storage": size}}}})
    eventually(lambda: kube.get("PersistentVolumeClaim", name)["status"]["capacity"] == {"storage": size})


def test_a_default_volume_waits_for_a_pod_can_be_retained_and_is_otherwise_deleted(kube):
    uid = create_claim(kube, "first")
    create_claim(kube, "eager", storageClassName="immediate")
    eventually(lambda: phase(kube, "eager") == "Bound")
    assert phase(kube, "first") == "Pending"
    start_pod(kube, "writer", "first")
    wait_until_running(kube, "writer")
    assert run_in(kube, "writer", "echo kept >/data/file; stat -c %g /data/file") == "5678\n"
    grow(kube, "first", "2Gi")

    volume = f"pvc-{uid}"
    kube.patch("PersistentVolume", volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    kube.delete("Pod", "writer")
    kube.delete("PersistentVolumeClaim", "first")
    eventually(lambda: phase(kube, volume, "PersistentVolume") == "Released")
    kube.patch("PersistentVolume", volume, {"spec": {"claimRef": {"name": "second", "uid": None}}})
    second = create_claim(kube, "second", volumeName=volume)
    eventually((kube.cluster.volume(second) / "file").exists)
    assert (kube.cluster.volume(second) / "file").read_text() == "kept\n"

    kube.patch("PersistentVolume", volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    kube.delete("PersistentVolumeClaim", "second")
    eventually(lambda: not kube.get("PersistentVolume", volume) and not kube.cluster.volume(uid).exists())


def test_a_small_volume_fills_up_and_grows_under_its_pod(kube):
    folder = kube.cluster.volume(create_claim(kube, "small", "4Mi", storageClassName="small"))
    start_pod(kube, "filler", "small")
    wait_until_running(kube, "filler")
    fill = "dd if=/dev/zero of=/data/file bs=1M count=6"
    assert run_in(kube, "filler", fill) is None
    assert (folder / "file").stat().st_size == 4 * MIB
    grow(kube, "small", "8Mi")
    assert run_in(kube, "filler", fill) is not None
    assert (folder / "file").stat().st_size == 6 * MIB
    kube.delete("Pod", "filler")
    kube.delete("PersistentVolumeClaim", "small")
    eventually(lambda: not folder.is_symlink())


@pytest.mark.own_cluster(nodes=2, has_default_class=False)
def test_nodes_share_a_network_keep_their_volumes_and_can_be_cut_off_stopped_and_lost(kube):
    cluster, folders = kube.cluster, {}
    create_claim(kube, "classless")
    assert "storageClassName" not in kube.get("PersistentVolumeClaim", "classless")["spec"]
    for name, zone in (("near", "zone-1"), ("far", "zone-2")):
        folders[name] = cluster.volume(create_claim(kube, name, storageClassName="standard"))
        start_pod(kube, name, name, nodeSelector={"topology.kubernetes.io/zone": zone})
        service = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
        kube.create(manifest("v1", "Service", f"to-{name}", spec=service))
    for name, folder in folders.items():
        wait_until_running(kube, name)
        (folder / "index.html").write_text(name)

    def fetch(pod):
        return run_in(kube, "near", f"timeout 2 wget -qO- http://to-{pod}")

    eventually(lambda: (fetch("near"), fetch("far")) == ("near", "far"))
    routes = subprocess.run(cluster.inside("ip", "route"), text=True, capture_output=True, check=True).stdout
    assert [route.split()[0] for route in routes.splitlines()] == ["10.96.0.0/16", "10.244.0.0/16"]

    cluster.cut_off_node("node-2")
    assert fetch("far") is None
    cluster.reconnect_node("node-2")
    eventually(lambda: fetch("far") == "far")

    cluster.stop_node("node-2")
    assert fetch("far") is None
    cluster.start_node("node-2")
    eventually(lambda: fetch("far") == "far")
    assert kube.get("Pod", "far")["status"]["containerStatuses"][0]["restartCount"] == 1

    cluster.lose_node("node-2")
    assert cluster.nodes == [node["metadata"]["name"] for node in kube.list("Node")] == ["node-1"]
    assert [len(list(folder.iterdir())) for folder in folders.values()] == [1, 0]
    start_pod(kube, "heir", "far")
    eventually(lambda: "node affinity" in kube.get("Pod", "heir")["status"]["conditions"][0]["message"])
    steadily(lambda: fetch("near") == "near")

    cluster.ctr("images", "tag", "docker.io/library/busybox:1.35", "docker.io/library/busybox:imported")
    assert cluster.add_node() == "node-3"
    kube.kubectl("cordon", "node-1")
    kube.kubectl("run", "new", "--image=busybox:imported", "--restart=Never", "--", "true")
    eventually(lambda: kube.get("Pod", "new")["status"]["phase"] == "Succeeded")


def test_further_etcd_releases_are_found_by_what_their_programs_say(testbed, tmp_path, monkeypatch):
    monkeypatch.delenv("TESTBED_ETCD", raising=False)
    release = tmp_path / "etcd-v3.4-linux-amd64"
    release.symlink_to(etcd_releases.available()[etcd_releases.BOOKWORM])
    monkeypatch.setenv("TESTBED_ETCD", str(tmp_path))
    assert etcd_releases.available()[etcd_releases.BOOKWORM] == release
    command = [sys.executable, "-m", "pytest", "--etcd=3.4.23,3.99.0", "--collect-only", __file__]
    assert "--etcd takes two of 3.4.23, " in subprocess.run(command, text=True, capture_output=True).stderr
