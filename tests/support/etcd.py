"""An EtcdCluster on the test cluster, as its users see it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.packs import ROOT
from tests.support.waiting import eventually

# Each object of the example, and an edit to it.
OWNED = [
    ("ConfigMap", "demo-bootstrap", {"data": {"initial-cluster-state": "new"}}),
    ("Service", "demo", {"spec": {"publishNotReadyAddresses": False}}),
    ("Service", "demo-client", {"spec": {"selector": {"app": "other"}}}),
    ("PodDisruptionBudget", "demo", {"spec": {"minAvailable": 0}}),
    ("StatefulSet", "demo", {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}),
]


def etcd_cluster(name="demo", **spec):
    spec = {"size": 3, "version": "v3.5.16"} | spec
    return {
        "apiVersion": "etcd.template-reconciler.dev/v1alpha1",
        "kind": "EtcdCluster",
        "metadata": {"name": name},
        "spec": spec,
    }


class Etcd:
    def __init__(self, kube):
        self.kube = kube

    def create_from_example(self):
        self.kube.kubectl("apply", "-f", ROOT / "examples/etcd.yaml")

    def status(self):
        return self.kube.get("EtcdCluster", "demo")["status"]

    def wait_for(self, reason="Ready", type_="Ready"):
        return self.kube.wait_for("EtcdCluster", "demo", reason, type_)["message"]

    def etcdctl(self, *arguments, host="demo-client"):
        endpoint = f"--endpoints=http://{host}.{self.kube.namespace}.svc.cluster.local:2379"
        command = self.kube.cluster.inside("etcdctl", endpoint, "--command-timeout=3s", *arguments)
        result = subprocess.run(command, env=self.kube.cluster.environment(), text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def write_keys(self):
        for number in range(5):
            eventually(lambda: self.etcdctl("put", f"key{number}", f"value{number}"))  # noqa: B023

    def assert_keys_are_there(self, host="demo-client"):
        found = eventually(lambda: [self.etcdctl("get", "--prefix", "key", host=host)])[0]
        assert found.split() == [f"{word}{number}" for number in range(5) for word in ("key", "value")]

    def member_ids(self):
        listing = json.loads(eventually(lambda: self.etcdctl("member", "list", "-w", "json")))
        return {member["name"]: f"{member['ID']:x}" for member in listing["members"]}

    def pods(self):
        """Changes if a pod is replaced or a container restarts."""
        return {
            pod["metadata"]["name"]: (
                pod["metadata"]["uid"],
                pod["status"]["containerStatuses"][0]["restartCount"],
            )
            for pod in self.kube.list("Pod")
            if re.fullmatch(r"demo-\d+", pod["metadata"]["name"])
        }

    def wait_until_replaced(self, pods):
        eventually(lambda: all(self.pods()[name][0] != uid for name, (uid, _) in pods.items()))
        eventually(
            lambda: all(pod["status"]["containerStatuses"][0]["ready"] for pod in self.kube.list("Pod"))
        )
        self.wait_for()

    def wipe(self, ordinal):
        shutil.rmtree(
            self.kube.cluster.volume(self.kube.uid("PersistentVolumeClaim", f"etcd-data-demo-{ordinal}"))
            / "data"
        )

    def process_id(self, ordinal):
        flag = f"--initial-advertise-peer-urls=http://demo-{ordinal}.demo.{self.kube.namespace}.svc".encode()
        (process,) = (folder for folder in Path("/proc").glob("[0-9]*") if flag in _command_line(folder))
        return int(process.name)


def _command_line(folder):
    try:
        return (folder / "cmdline").read_bytes()
    except OSError:
        return b""
