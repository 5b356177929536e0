"""Releases that the real helm has installed."""

import base64
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from reconciler.manifests import names
from tests.support.loop import install_crds
from tests.support.objects import crd
from tests.support.packs import cli
from tests.support.waiting import DEADLINE, eventually

PACK = Path(__file__).parent / "pack"
KIND = "AdoptedShop"
PASSWORD = "correct-horse"
VALUES = {"motto": "onwards", "labels": {"team": "a"}, "database": {"password": PASSWORD}}
OBJECTS = [(kind, "shop") for kind in ("ConfigMap", "Secret", "Deployment", "Service")] + [
    ("ConfigMap", "shop-orders")
]
# Helm 3 always applies client-side.
SERVER_SIDE, CLIENT_SIDE = "--server-side=true", "--server-side=false"


class Shop:
    """The release `shop`, and a copy of the pack for the test to change."""

    def __init__(self, kube, folder):
        self.kube, self.folder, self.environment = kube, folder, {}
        self.pack = shutil.copytree(PACK, folder / "pack")
        install_crds(kube, self.pack)

    def helm(self, *arguments, values=None, check=True):
        result = subprocess.run(
            ["helm", *arguments, *map(str, self.kube.flags)],
            env=self.kube.cluster.environment()
            | {"HELM_CACHE_HOME": str(self.folder / "cache"), **self.environment},
            input=json.dumps(values or {}),
            text=True,
            capture_output=True,
        )
        assert not (check and result.returncode), result.stderr
        return result

    def deploy(self, *flags, verb="upgrade", check=True, **values):
        arguments = [verb, "shop", str(PACK / "charts/shop"), "--values=-", f"--timeout={DEADLINE:.0f}s"]
        return self.helm(*arguments, *flags, values=VALUES | values, check=check)

    def install(self, *flags, **values):
        self.deploy(*flags, verb="install", **values)

    def edit(self, file, old, new):
        path = self.pack / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def adopt(self, *flags, status=0):
        result = cli(
            "adopt", "shop", "--packs", self.pack, f"--timeout={DEADLINE:.0f}s", *self.kube.flags, *flags
        )
        assert status is None or result.exit_code == status, result.output
        for secret in (PASSWORD, base64.b64encode(PASSWORD.encode()).decode()):
            assert secret not in result.output
        return result

    def refusal(self, *flags, status=1):
        audit = self.kube.audit()
        result = self.adopt(*flags, status=status)
        assert (audit.writes(), result.stdout) == ([], "")
        return result.stderr

    def running(self):
        """All that a restart, a deletion or a new password would change."""
        objects = [self.kube.get(*key) for key in OBJECTS]
        pods = [pod for pod in self.kube.list("Pod") if pod["metadata"]["labels"].get("app") == "shop"]
        return {
            "objects": [(item["metadata"]["uid"], item.get("spec")) for item in objects],
            "secret": self.kube.get("Secret", "shop")["data"],
            "pods": [
                (pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["containerID"]) for pod in pods
            ],
        }

    def wait_for_pods(self):
        eventually(lambda: self.kube.get("Deployment", "shop")["status"]["readyReplicas"])

    def records(self):
        records = [item for item in self.kube.list("Secret") if item["type"] == "helm.sh/release.v1"]
        return {item["metadata"]["name"]: item["data"] for item in records}

    def jobs(self):
        return {item["metadata"]["name"]: item["metadata"]["uid"] for item in self.kube.list("Job")}

    def managers(self, kind, name):
        entries = self.kube.get(kind, name)["metadata"]["managedFields"]
        return {(item["manager"], item["operation"]) for item in entries if "subresource" not in item}


@pytest.fixture
def shop(kube, clients, tmp_path):
    return Shop(kube, tmp_path)


def test_a_running_release_is_adopted_with_no_restart_heals_and_survives_helm(shop, kube, start_loop):
    start_loop(shop.pack)
    shop.install(SERVER_SIDE, hooks=True)
    shop.wait_for_pods()
    before, records, jobs = shop.running(), shop.records(), shop.jobs()
    assert before["pods"]

    audit = kube.audit()
    preview = shop.adopt("--dry-run")
    printed = preview.stdout
    assert audit.writes() == []
    assert "No object changes" in preview.stderr
    assert "more may change" not in preview.stderr
    assert shop.adopt().stdout == printed
    assert yaml.safe_load(printed)["spec"] == {
        "hooks": True,
        "labels": {"team": "a"},
        "motto": "onwards",
        "valuesSecretName": "shop-values",
    }
    kube.wait_for(KIND, "shop")
    assert not [write for write in audit.writes() if write.startswith("delete") or "shop-migrate" in write]
    assert (shop.running(), shop.jobs()) == (before, jobs)
    assert shop.managers("ConfigMap", "shop") == {(names.FIELD_MANAGER, "Apply")}
    assert "ownerReferences" not in kube.get("ConfigMap", "shop-orders")["metadata"]
    assert "already" in shop.adopt().stderr

    assert "not found" in shop.helm("uninstall", "shop", check=False).stderr
    assert "not found" in shop.helm("rollback", "shop", "1", check=False).stderr
    assert "no deployed releases" in shop.deploy(check=False, greeting="bye").stderr
    assert "cannot be imported" in shop.deploy("--install", check=False, greeting="bye").stderr
    assert (shop.running(), shop.records()) == (before, records)

    kube.patch("ConfigMap", "shop", {"data": {"greeting": "bye"}})
    eventually(lambda: kube.get("ConfigMap", "shop")["data"]["greeting"] == "hello")

    # The resource has a finalizer and an on-delete Job by now, and neither may come into play.
    assert names.FINALIZER in kube.get(KIND, "shop")["metadata"]["finalizers"]
    shop.adopt("--undo")
    assert kube.get(KIND, "shop") is None
    assert (shop.running(), shop.records(), shop.jobs()) == (before, records, jobs)
    shop.deploy("--no-hooks", greeting="bye", motto=None)
    assert kube.get("ConfigMap", "shop")["data"] == {"greeting": "bye"}
    assert shop.running()["pods"] == before["pods"]


@pytest.mark.parametrize("method", [CLIENT_SIDE, pytest.param(SERVER_SIDE, marks=pytest.mark.long)])
def test_what_helm_had_set_is_pruned_once_git_drops_it(shop, kube, start_loop, method):
    start_loop(shop.pack)
    values = {"replicas": 0, "env": [{"name": "TZ", "value": "UTC"}]}
    shop.install(method, replicas=0)
    shop.deploy(method, **values)
    kube.patch("ConfigMap", "shop", {"metadata": {"labels": {"added": "by-hand"}}})
    before = shop.running()
    printed = shop.adopt().stdout
    kube.wait_for(KIND, "shop")
    assert shop.running() == before
    assert json.loads(shop.helm("list", "--output=json").stdout) == []

    kube.kubectl("apply", "--server-side", "-f", "-", stdin=printed)
    smaller = yaml.safe_load(printed) | {"spec": {"replicas": 0, "valuesSecretName": "shop-values"}}
    kube.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(smaller))
    kube.wait_for(KIND, "shop")
    config = kube.get("ConfigMap", "shop")
    assert config["data"] == {"greeting": "hello"}
    assert config["metadata"]["labels"].keys() == {"added", names.OWNER_KIND, names.OWNER_NAME}
    assert "env" not in kube.get("Deployment", "shop")["spec"]["template"]["spec"]["containers"][0]

    assert "the spec has changed" in shop.adopt("--undo").stderr
    assert len(json.loads(shop.helm("history", "shop", "--output=json").stdout)) == 2
    shop.deploy(method, **values)
    assert kube.get("ConfigMap", "shop")["data"]["motto"] == "onwards"


def test_a_cluster_scoped_pack_from_init_adopts_a_release_stored_in_config_maps(
    shop, kube, start_loop, tmp_path
):
    chart, role = shop.pack / "charts/shop", f"{kube.namespace}-shop"
    (chart / "templates/role.yaml").write_text(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n"
        "metadata: {name: {{ .Release.Namespace }}-shop}\n"
    )
    shop.pack, kind = tmp_path / "written", "AdoptedMall"
    written = cli("init", shop.pack, f"--from-chart={chart}", f"--kind={kind}", "--group=malls.example.com")
    assert written.exit_code == 0, written.output
    install_crds(kube, shop.pack)
    start_loop(shop.pack, namespaces=[])
    shop.environment = {"HELM_DRIVER": "configmap"}
    shop.helm("install", "shop", str(chart), "--values=-", values=VALUES | {"replicas": 0})
    before = shop.running()

    printed = yaml.safe_load(shop.adopt("--storage=configmap").stdout)
    assert (printed["metadata"], printed["spec"]["releaseNamespace"]) == ({"name": "shop"}, kube.namespace)
    kube.wait_for(kind, "shop")
    assert "not found" in shop.helm("uninstall", "shop", check=False).stderr
    assert kube.get("ClusterRole", role)["metadata"]["ownerReferences"][0]["kind"] == kind
    assert shop.running() == before

    # A release of the same name in another namespace must not be taken for this one.
    elsewhere = f"{kube.namespace}-b"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": elsewhere}})
    record = kube.get("ConfigMap", "sh.helm.release.v1.shop.v1")
    stored = gzip.decompress(base64.b64decode(record["data"]["release"]))
    moved = base64.b64encode(stored.replace(kube.namespace.encode(), elsewhere.encode())).decode()
    metadata = {key: record["metadata"][key] for key in ("name", "labels", "annotations")}
    copy = record | {"metadata": metadata, "data": {"release": moved}}
    assert kube.request("POST", f"/api/v1/namespaces/{elsewhere}/configmaps", json=copy).ok
    flags = ("--storage=configmap", f"--namespace={elsewhere}")
    assert f"is for the release in {kube.namespace}:" in shop.refusal(*flags, status=2)
    assert "is for another release" in shop.refusal(*flags, "--undo")

    shop.adopt("--undo", "--storage=configmap")
    assert (kube.get(kind, "shop"), shop.running()) == (None, before)
    assert "ownerReferences" not in kube.get("ClusterRole", role)["metadata"]
    shop.helm("uninstall", "shop")
    assert kube.get("ClusterRole", role) is None


def test_adopting_with_another_chart_is_an_upgrade(shop, kube, start_loop):
    shop.install("--no-hooks", hooks=True, replicas=0)
    secret = shop.running()["secret"]
    shop.edit("charts/shop/Chart.yaml", "1.0.0", "1.1.0")
    shop.edit("charts/shop/values.yaml", "greeting: hello", "greeting: welcome")
    start_loop(shop.pack)
    assert "welcome" in shop.adopt("--allow=other-chart", "--allow=jobs").stderr
    kube.wait_for(KIND, "shop")
    assert kube.get("ConfigMap", "shop")["data"]["greeting"] == "welcome"
    assert [name.split("-")[1] for name in shop.jobs()] == ["migrate"]
    assert shop.running()["secret"] == secret


def test_it_refuses_each_risk_until_that_is_allowed(shop, kube):
    shop.install(CLIENT_SIDE, replicas=1)
    kube.patch("Service", "shop", {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    shop.edit("charts/shop/Chart.yaml", "1.0.0", "1.1.0")
    shop.edit("charts/shop/values.yaml", "host: db", "host: other")
    shop.edit("charts/shop/values.yaml", "hooks: false", "hooks: true")
    shop.edit("charts/shop/templates/config.yaml", "-orders", "-sales")
    shop.edit("charts/shop/templates/config.yaml", "labels: {{ toJson .Values.labels }}", "")
    # The only change to the pods is a field that Helm owns, which the server's dry run would leave.
    shop.edit("charts/shop/templates/deployment.yaml", "terminationGracePeriodSeconds: 0", "")
    reasons = {
        "other-chart": "the release has the chart shop 1.0.0, and the pack has shop 1.1.0",
        "restarts": "the pods of Deployment/shop will restart",
        "secret-changes": "the data of Secret/shop would change",
        "jobs": "Job/shop-migrate-",
        "leftovers": f"the pack does not render ConfigMap {kube.namespace}/shop-orders",
        "unkept": "Helm keeps Service/shop",
    }
    output = shop.refusal()
    errors = [line for line in output.splitlines() if line.startswith("error: ")]
    assert len(errors) == len(reasons)
    for risk, reason in reasons.items():
        assert any(reason in line and line.endswith(f"--allow {risk})") for line in errors)
    assert "@@ metadata.labels.team" in output
    allowed = [f"--allow={risk}" for risk in reasons]
    assert shop.refusal(*allowed[1:]).count("error: ") == 1
    assert shop.adopt("--dry-run", *allowed).stderr.count("warning: ") == len(reasons)


def test_a_release_that_is_not_at_rest_or_not_readable_is_left_alone(shop, kube):
    assert "no Secret in" in shop.refusal(status=2)
    shop.install(replicas=0)
    assert "nothing to undo" in shop.refusal("--undo", status=2)
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-values"}})
    assert "exists with other data" in shop.refusal(status=2)
    assert shop.deploy(check=False, replicas=-1).returncode
    assert "revision 2 of shop is failed" in shop.refusal()

    def store(data):
        twice = base64.b64encode(base64.b64encode(data)).decode()
        kube.patch("Secret", "sh.helm.release.v1.shop.v2", {"data": {"release": twice}})

    chart = {"metadata": {"name": "shop", "version": "1.0.0"}}
    pending = {"name": "shop", "namespace": kube.namespace, "version": 2, "chart": chart}
    store(json.dumps(pending | {"info": {"status": "pending-upgrade"}}).encode())
    assert "is pending-upgrade: let Helm finish" in shop.refusal()
    for damaged in (b"\x1f\x8b", PASSWORD.encode(), b"[]"):
        store(damaged)
        assert "is damaged" in shop.refusal(status=2)


def test_a_large_number_from_the_command_line_is_not_silently_turned_into_a_float(shop):
    shop.install("--set=greeting=12345678", replicas=0)
    assert "data.greeting of ConfigMap/shop would be written like 1e+06" in shop.refusal()
    assert "1.2345678e+07" in shop.adopt("--dry-run", "--allow=numbers").stderr
    shop.edit("_values.yaml.j2", "merge(secret)", 'merge(secret, {"greeting": spec.greeting | string})')
    assert "No object changes" in shop.adopt("--dry-run").stderr


@pytest.mark.long
def test_undo_waits_for_git_to_let_go_and_says_what_is_gone(shop, kube, start_loop, tmp_path):
    chart, shop.pack, kind = shop.pack / "charts/shop", tmp_path / "written", "AdoptedKiosk"
    (chart / "crds").mkdir()
    (chart / "crds/till.yaml").write_text(json.dumps(crd("AdoptedTill", {"type": "object"})))
    written = cli("init", shop.pack, f"--from-chart={chart}", f"--kind={kind}", "--group=kiosks.example.com")
    assert written.exit_code == 0, written.output
    install_crds(kube, shop.pack)
    loop = start_loop(shop.pack, namespaces=[])
    shop.helm("install", "shop", str(chart), "--values=-", values=VALUES | {"replicas": 0})
    printed = shop.adopt().stdout
    kube.wait_for(kind, "shop")
    kube.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "-f-", stdin=printed)
    loop.stop()
    assert "--allow gitops" in shop.refusal("--undo")

    kube.delete("Service", "shop")
    assert "CustomResourceDefinition" in shop.adopt("--undo", "--allow=gitops", "--dry-run").stderr
    output = shop.adopt("--undo", "--allow=gitops").stderr
    assert kube.get(kind, "shop") is None
    (gone,) = [line for line in output.splitlines() if "is gone" in line]
    assert f"Service {kube.namespace}/shop " in gone
    # That advice would take all objects of the chart's own kind with it.
    assert "delete it" not in output


def test_flux_must_be_suspended_first(shop, kube):
    group, version = "helm.toolkit.fluxcd.io", "v1"
    kube.install(
        crd("HelmRelease", {"type": "object", "properties": {"suspend": {"type": "boolean"}}}, group)
    )
    kube.create({"apiVersion": f"{group}/{version}", "kind": "HelmRelease", "metadata": {"name": "web"}})
    shop.install(replicas=0, labels={f"{group}/name": "web", f"{group}/namespace": kube.namespace})
    assert "flux suspend helmrelease web" in shop.refusal()
    kube.patch("HelmRelease", "web", {"spec": {"suspend": True}})
    shop.adopt("--dry-run")


def test_nothing_is_set_going_unless_the_reconciler_agrees_with_the_preview(shop, kube, start_loop, tmp_path):
    shop.edit("_values.yaml.j2", "merge(secret)", 'merge(secret, cluster.get("shop"))')
    shop.install(replicas=0)
    before = shop.running()
    assert "gave up waiting for a reconciler" in shop.adopt("--timeout=10ms", status=2).stderr
    shop.helm("status", "shop")

    settings = tmp_path / "settings.yaml"
    settings.write_text("shop: {env: [{name: A, value: b}]}")
    loop = start_loop(shop.pack, flags=[f"--values={settings}"])
    kube.wait_for(KIND, "shop", "Paused")
    doubt = "agree with the preview on Deployment.apps/shop: does it have the same --values?"
    eventually(lambda: doubt in shop.adopt("--timeout=500ms", status=2).stderr)
    assert shop.running() == before

    loop.stop()
    start_loop(shop.pack)
    shop.adopt()
    kube.wait_for(KIND, "shop")
    assert shop.running() == before


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("turns_back", [False, pytest.param(True, marks=pytest.mark.long)])
def test_it_can_be_cut_off_after_any_write_and_run_again(shop, kube, start_loop, proxy, stride, turns_back):
    start_loop(shop.pack)
    shop.install(CLIENT_SIDE, replicas=0)
    shop.deploy(replicas=0)
    before, records = shop.running(), shop.records()

    def run_until_cut_off(writes, *flags):
        proxy.rules.clear()
        left = iter(range(writes))
        proxy.add(r"^(POST|PATCH|DELETE) (?!.*dryRun)", status=403, chance=lambda: next(left, None) is None)
        result = shop.adopt(f"--kubeconfig={proxy.kubeconfig}", *flags, status=None)
        assert result.exit_code == 0 or "stopped part of the way" in result.stderr, result.stderr
        assert (shop.running(), shop.records()) == (before, records)
        return result.exit_code == 0

    # A run repeats a few writes of the one before, so each gets a few more.
    cuts = 0
    while not run_until_cut_off(1 + cuts * stride):
        cuts += 1
        if turns_back:
            shop.adopt("--undo")
            assert shop.managers("ConfigMap", "shop") == {("helm", "Update")}
    assert cuts > 1
    kube.wait_for(KIND, "shop")
    assert "not found" in shop.helm("uninstall", "shop", check=False).stderr

    cuts = 0
    while not run_until_cut_off(1 + cuts * stride, "--undo"):
        cuts += 1
    assert cuts > 1
    assert kube.get(KIND, "shop") is None
    assert all(names.PREFIX not in json.dumps(kube.get(*key)) for key in OBJECTS)
    shop.deploy(replicas=0, greeting="bye")
