"""The Dockerfile's image, installed from config/ and running as a pod under its own account."""

import json
import os

import pytest

from tests.support.etcd import Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.packs import ROOT, write_files
from tests.support.waiting import eventually


class Installation:
    """An overlay as a user would write it. The selector keeps it from other tests' resources."""

    def __init__(self, kube, folder, base, namespace):
        self.home, self._folder = Kube(kube.cluster, namespace), folder
        self.labels = {"installation": kube.namespace}
        selector = {
            "op": "add",
            "path": "/spec/template/spec/containers/0/args/-",
            "value": f"--selector=installation={kube.namespace}",
        }
        self._overlay = {
            "namespace": namespace,
            "nameSuffix": f"-{kube.namespace}",
            "resources": [os.path.relpath(ROOT / "config" / base, folder)],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps([selector])}],
        }
        self.name = f"template-reconciler-{kube.namespace}"

    def kubectl(self, verb, *flags, **changes):
        write_files(self._folder, {"kustomization.yaml": json.dumps(self._overlay | changes)})
        result = self.home.kubectl(verb, "-k", self._folder, *flags, check=False)
        # Any other warning would be about the manifests, such as Pod Security's.
        warnings = [line for line in result.stderr.splitlines() if "deleting cluster-scoped" not in line]
        assert (result.returncode, warnings) == (0, [])

    def apply(self, **changes):
        self.kubectl("apply", **changes)
        self.home.kubectl("rollout", "status", f"deployment/{self.name}", "--timeout=180s")

    def pods(self):
        return [
            pod["metadata"]["name"]
            for pod in self.home.list("Pod")
            if pod["metadata"]["name"].startswith(self.name)
        ]

    def log(self):
        return [
            json.loads(line) for pod in self.pods() for line in self.home.kubectl("logs", pod).splitlines()
        ]


@pytest.mark.parametrize("base", [".", "overlays/namespace"])
def test_it_runs_and_heals_etcd_and_its_upgrade_and_removal_restart_no_member(image, kube, tmp_path, base):
    kube.enforce_restricted_pods()
    install_crds(kube)
    installation = Installation(
        kube, tmp_path, base, f"{kube.namespace}-system" if base == "." else kube.namespace
    )
    installation.apply()
    etcd = Etcd(kube)
    kube.create(etcd_cluster() | {"metadata": {"name": "demo", "labels": installation.labels}})
    etcd.wait_for()
    etcd.write_keys()
    members = etcd.pods()
    kube.delete("Service", "demo-client")
    eventually(lambda: kube.get("Service", "demo-client"))
    assert [entry for entry in installation.log() if entry["level"] != "info"] == []

    old_pods = set(installation.pods())
    installation.apply(images=[{"name": "template-reconciler", "newTag": "next"}])
    eventually(lambda: not old_pods & set(installation.pods()))
    kube.delete("PodDisruptionBudget", "demo")
    eventually(lambda: kube.get("PodDisruptionBudget", "demo"))
    etcd.wait_for()

    installation.kubectl("delete", "--wait=false")
    eventually(lambda: not installation.pods())
    etcd.assert_keys_are_there()
    assert etcd.pods() == members


def test_a_pack_in_a_config_map_is_served_and_reloaded_and_the_image_has_git(image, kube, tmp_path):
    installation = Installation(kube, tmp_path, "overlays/configmap", f"{kube.namespace}-system")
    installation.apply()
    kube.wait_until_served("Greeting")
    kube.create(
        {
            "apiVersion": "example.com/v1alpha1",
            "kind": "Greeting",
            "metadata": {"name": "one", "labels": installation.labels},
        }
    )
    eventually(lambda: kube.get("ConfigMap", "one")["data"] == {"text": "hello, one"})
    template = (ROOT / "config/overlays/configmap/pack/greeting.yaml.j2").read_text().replace("hello", "bye")
    installation.home.patch(
        "ConfigMap", f"greeting-pack-{kube.namespace}", {"data": {"greeting.yaml.j2": template}}
    )
    eventually(lambda: kube.get("ConfigMap", "one")["data"] == {"text": "bye, one"})

    script = "git --version && ssh -G git.test >/dev/null && id -u && ! touch /opt/x"
    assert installation.home.kubectl("exec", installation.pods()[0], "--", "sh", "-c", script).endswith(
        "65532\n"
    )
    installation.kubectl("delete", "--wait=false")
