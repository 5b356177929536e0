"""A pack with the main features of a mid-size Helm chart, written from the documentation alone."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.loop import install_crds
from tests.support.packs import cli

PACK = Path(__file__).parent / "alertmanager"
GO_TEMPLATE = '{{ define "a" }}{{- .Status | toUpper }} {% raw %} {# b #}: "c"\n{{ end }}\n'


def alertmanager(**spec):
    return {
        "apiVersion": "charts.example.com/v1alpha1",
        "kind": "Alertmanager",
        "metadata": {"name": "one"},
        "spec": spec,
    }


def rendered(kind, **spec):
    result = cli("render", "-", "--packs", PACK, "-o", "json", stdin=json.dumps(alertmanager(**spec)))
    assert result.exit_code == 0, result.stderr
    return next(item for item in json.loads(result.stdout)["items"] if item["kind"] == kind)


def pod(**spec):
    return rendered("StatefulSet", **spec)["spec"]["template"]


@pytest.mark.parametrize("command", [("lint", "--strict"), ("test",)])
def test_the_pack_passes_its_own_checks(command):
    result = cli(*command, PACK)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "change", [{"config": {"global": {"resolve_timeout": "1m"}}}, {"templates": {"a.tmpl": "a"}}]
)
def test_a_configuration_change_restarts_pods_only_without_the_reloader(change):
    assert pod(**change)["metadata"]["annotations"] != pod()["metadata"]["annotations"]
    reloader = {"configReloader": {"enabled": True}}
    assert pod(**change, **reloader) == pod(**reloader)


def test_go_templates_stay_verbatim():
    receivers = [{"name": "null", "slack_configs": [{"text": GO_TEMPLATE}]}]
    data = rendered("ConfigMap", templates={"a.tmpl": GO_TEMPLATE}, config={"receivers": receivers})["data"]
    assert data["a.tmpl"] == GO_TEMPLATE
    assert data["default.tmpl"] == (PACK / "files/default.tmpl").read_text()
    assert yaml.safe_load(data["alertmanager.yml"])["receivers"] == receivers


@pytest.mark.parametrize(("replicas", "peers"), [(1, 0), (3, 3)])
def test_only_several_replicas_have_peers(replicas, peers):
    arguments = pod(replicas=replicas)["spec"]["containers"][0]["args"]
    assert [argument for argument in arguments if argument.startswith("--cluster.peer=")] == [
        f"--cluster.peer=one-{index}.one-headless:9094" for index in range(peers)
    ]


def test_the_server_accepts_the_full_example_and_a_second_run_writes_nothing(kube, start_loop):
    install_crds(kube, PACK)
    kube.kubectl("apply", "-f", PACK / "examples/full.yaml")
    assert start_loop(PACK, flags=["--once"]).wait() == 0
    for expected in yaml.safe_load_all((PACK / "examples/full.golden.yaml").read_text()):
        assert kube.get(expected["kind"], expected["metadata"]["name"])
    status = kube.get("Alertmanager", "full")["status"]
    assert (status["readyReplicas"], status["url"]) == (
        0,
        f"http://full.{kube.namespace}.svc.cluster.local:9093",
    )

    audit = kube.audit()
    assert start_loop(PACK, flags=["--once"]).wait() == 0
    assert audit.requests()
    # The status may still follow the StatefulSet's count of pods.
    assert audit.object_writes() == []


def test_a_missing_service_monitor_kind_holds_up_nothing_else(kube, start_loop):
    start_loop(PACK)
    kube.create(alertmanager(replicas=0, serviceMonitor={}))
    assert "ServiceMonitor" in kube.wait_for("Alertmanager", "one", "KindNotInstalled")["message"]
    assert kube.get("StatefulSet", "one")
