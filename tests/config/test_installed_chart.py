"""The Dockerfile's image, installed by the chart with real Helm."""

import json
import subprocess

import pytest

from scripts.generate_chart import CHART
from testbed import own_image
from tests.support.packs import ROOT, pack_files, sample
from tests.support.waiting import DEADLINE, eventually

KIND, GROUP = "Postcard", "tests.example.com"
BAD_PATCH = [{"target": {"kind": "Deployment"}, "merge": {"spec": {"replicas": 2}}}]
PACKS_CHART = {
    "_values.yaml.j2": "text: {{ spec.text }}\n",
    "charts/card/Chart.yaml": "{apiVersion: v2, name: card, version: 1.0.0}\n",
    "charts/card/templates/card.yaml": """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  text: {{ .Values.text | upper | quote }}
""",
}


class Release:
    name = "template-reconciler"

    def __init__(self, kube):
        self._kube = kube
        self.configuration = f"{self.name}.{kube.namespace}.template-reconciler.dev"

    def helm(self, *arguments, values=None):
        cluster = self._kube.cluster
        flags = [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={self._kube.namespace}"]
        line = ["helm", *arguments, *flags, f"--timeout={DEADLINE}s"]
        result = subprocess.run(line, input=json.dumps(values), text=True, capture_output=True)
        assert result.returncode == 0, result.stderr

    def upgrade(self, **values):
        self.helm("upgrade", "--install", "--wait", self.name, CHART, "--values=-", values=values)

    def uninstall(self):
        self.helm("uninstall", "--ignore-not-found", self.name)

    def pods(self):
        return [pod["metadata"]["name"] for pod in self._kube.list("Pod")]

    def complaints(self):
        lines = [line for pod in self.pods() for line in self._kube.kubectl("logs", pod).splitlines()]
        texts = [entry["msg"] for entry in map(json.loads, lines) if entry["level"] != "info"]
        # A replica fills its caches before the election, and only the leader then creates the CRDs.
        before_the_crd_is_served = ("install its CRD", "storage is (re)initializing")
        on_a_busy_machine = "unchecked: its render takes too long"
        expected = (*before_the_crd_is_served, on_a_busy_machine)
        return "\n".join(text for text in texts if not text.endswith(expected))


@pytest.fixture
def release(image, kube, clients):
    kube.enforce_restricted_pods()
    yield Release(kube)
    Release(kube).uninstall()


@pytest.fixture
def _without_the_crd(kube):
    """An earlier run on the same cluster has left it."""
    name = f"postcards.{GROUP}"
    kube.request("DELETE", kube.path("CustomResourceDefinition", name))
    eventually(lambda: kube.get("CustomResourceDefinition", name) is None)


def values_for_pack(kube, name, *fields):
    """Puts a pack with a chart and these fields in a ConfigMap, and returns the values that serve it."""
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    charts = [{"path": "charts/card", "values": "_values.yaml.j2"}]
    files = pack_files("", PACKS_CHART, kind=KIND, schema=schema, charts=charts)
    del files["main.yaml.j2"]
    data = {path.replace("/", "-"): text for path, text in files.items()}
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})

    def rule(group, resource, verbs, **more):
        return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split(), **more}

    crd = {"resourceNames": [f"postcards.{GROUP}"]}
    return {
        "scope": "namespace",
        "webhook": {"enabled": True},
        "packs": [
            {"configMap": name, "items": [{"key": path.replace("/", "-"), "path": path} for path in files]}
        ],
        "rbac": {
            "extraRules": [
                rule("", "configmaps", "get list watch create patch delete"),
                rule("", "events", "create"),
                rule(GROUP, "postcards", "get list watch"),
                rule(GROUP, "postcards/status", "patch"),
                rule(GROUP, "postcards/finalizers", "update"),
            ],
            "extraClusterRules": [
                rule("apiextensions.k8s.io", "customresourcedefinitions", "get create patch", **crd)
            ],
        },
    }


@pytest.mark.usefixtures("_without_the_crd")
def test_its_pods_render_a_chart_and_refuse_a_bad_patch_and_neither_downtime_nor_uninstall_harms(
    release, kube
):
    def apply(**spec):
        manifest = json.dumps(sample({"text": "hello"} | spec, kind=KIND))
        return kube.kubectl("apply", "-f-", stdin=manifest, check=False)

    def is_refused():
        # A busy machine may have missed the webhook's timeout, and stored the patch.
        assert apply().returncode == 0
        result = apply(patches=BAD_PATCH)
        assert "denied the request: it would stall: spec.patches[0]" in result.stderr
        return result.returncode == 1

    values = values_for_pack(kube, "pack-1", "text")
    release.upgrade(**values)
    kube.wait_until_served(KIND)
    assert apply().returncode == 0
    kube.wait_for(KIND, "one")
    card = kube.get("ConfigMap", "one")
    assert card["data"] == {"text": "HELLO"}
    assert release.complaints() == ""
    eventually(is_refused)
    kube.kubectl(
        "exec", "-i", release.pods()[0], "--", "sh", stdin=(ROOT / "scripts/check_image.sh").read_text()
    )

    release.upgrade(**values, replicas=0)
    eventually(lambda: not release.pods())
    (webhook,) = kube.get("ValidatingWebhookConfiguration", release.configuration)["webhooks"]
    # No other test's writes go to it.
    assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == [kube.namespace]
    assert [rule["resources"] for rule in webhook["rules"]] == [["postcards"]]
    assert apply(text="while down", patches=BAD_PATCH).returncode == 0

    # The upgrade brings a field that the CRD lacks.
    release.upgrade(**values_for_pack(kube, "pack-2", "text", "stamp"), replicas=1)
    eventually(lambda: apply(text="again", stamp="blue").returncode == 0)
    eventually(lambda: kube.get("ConfigMap", "one")["data"] == {"text": "AGAIN"})
    assert kube.get(KIND, "one")["spec"]["stamp"] == "blue"
    eventually(is_refused)

    release.uninstall()
    eventually(lambda: not release.pods())
    assert kube.get("ValidatingWebhookConfiguration", release.configuration) is None
    assert kube.get(KIND, "one")
    assert kube.uid("ConfigMap", "one") == card["metadata"]["uid"]


@pytest.mark.long
def test_with_its_defaults_it_may_watch_the_whole_cluster(release, kube):
    # The selector keeps it from other tests' resources.
    release.upgrade(extraArgs=[f"--selector=installation={kube.namespace}"])
    eventually(lambda: kube.get("Lease", release.name)["spec"]["holderIdentity"])
    eventually(lambda: len(kube.list("ControllerRevision")) == 2)
    assert release.complaints() == ""


@pytest.mark.long
def test_the_image_is_not_built_from_a_helm_with_another_checksum(image, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        own_image.build_stage("helm", HELM_SHA256_AMD64="0" * 64, HELM_SHA256_ARM64="0" * 64)
    assert "checksum did NOT match" in capfd.readouterr().err
