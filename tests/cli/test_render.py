import json
import subprocess
import sys

import pytest
import yaml

from tests.support.loop import install_crds
from tests.support.packs import ETCD, ROOT, WIDGET, cli, widget, write_files
from tests.support.waiting import eventually

ONE = yaml.safe_dump(widget(greeting="no"))
EXAMPLE = ROOT / "examples/etcd.yaml"


def render(*arguments, stdin=None):
    return cli("render", "--packs", WIDGET, *arguments, stdin=stdin)


def test_yaml_and_json_hold_the_same_objects():
    objects = list(yaml.safe_load_all(render("-", stdin=ONE).stdout))
    assert json.loads(render("-", "-o", "json", stdin=ONE).stdout) == {
        "apiVersion": "v1",
        "kind": "List",
        "items": objects,
    }
    assert [item["kind"] for item in objects] == ["ConfigMap", "ServiceAccount", "Service", "StatefulSet"]
    assert objects[0]["data"] == {"greeting": "no"}


def test_a_folder_is_searched_and_other_files_are_passed_over(tmp_path):
    files = {
        "a/one.yml": ONE + "---\napiVersion: v1\nkind: Secret\n",
        "values.yaml": "- x",
        ".git/x.yaml": "[",
        "x.txt": "[",
    }
    result = render(write_files(tmp_path, files), tmp_path / "a/one.yml")
    assert (result.stdout, result.stderr) == (render("-", stdin=ONE).stdout, "")


def test_out_dir_gets_a_file_for_each_object(tmp_path):
    assert render("-", "-n", "shop", "--out-dir", tmp_path, stdin=ONE).stdout == ""
    names = ["configmap_one.yaml", "service_one.yaml", "serviceaccount_one.yaml", "statefulset.apps_one.yaml"]
    assert sorted(file.name for file in (tmp_path / "shop").iterdir()) == names


def test_every_error_of_a_file_is_reported_and_nothing_is_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"a.yaml": EXAMPLE.read_text()}))
    (tmp_path / "b.yaml").write_text(
        EXAMPLE.read_text() + "  sizee: 1\n  imageRegistry: no\n---\n" + EXAMPLE.read_text()
    )
    result = cli("render", "a.yaml", "b.yaml", "c.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.splitlines()[:4] == [
        "error: c.yaml: cannot be read: No such file or directory",
        'error: b.yaml:8: spec.sizee: unknown field; did you mean "size"?',
        "error: b.yaml:9: spec.imageRegistry: must be a string, not a boolean: quote it",
        "error: b.yaml:14: metadata.name: EtcdCluster default/demo is also "
        "defined at a.yaml:1: rename or remove one",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Widget", "Wigdet", '<stdin>:2: kind: bench.test has no such kind; did you mean "Widget"?'),
        ("/v1", "/v2", "<stdin>:1: apiVersion: must be bench.test/v1"),
        ("bench.test/v1", "bench.test", "apiVersion: must be bench.test/v1"),
        ("bench.test", "bench.tests", "apiVersion: must be bench.test/v1"),
        ("apiVersion", "apiversion", "apiVersion: must be bench.test/v1"),
        (ONE, "just text", "not a Kubernetes object"),
    ],
)
def test_a_near_miss_is_an_error(old, new, expected):
    result = render("-", stdin=ONE.replace(old, new))
    assert result.exit_code == 2
    assert expected in result.stderr


def test_finding_no_resource_is_said():
    result = cli("render", "-", stdin=ONE)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "found no EtcdCluster" in result.stderr


def test_escape_codes_in_input_do_not_reach_the_terminal():
    assert (
        "\x1b"
        not in render("-", stdin=ONE + '"\\e[2J": 1').stderr
        + render("-", stdin=ONE.replace("'no'", '"\\e[2J"')).stdout
    )


def test_offline_commands_load_no_network_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "reconciler", "render", EXAMPLE],
        text=True,
        capture_output=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"aiohttp", "kubernetes"}


def test_what_kubectl_get_prints_renders_like_the_file(kube):
    install_crds(kube, ETCD)
    kube.kubectl("apply", "-f", EXAMPLE)
    printed = kube.kubectl("get", "etcdclusters", "-o=yaml", "--show-managed-fields")
    assert (
        cli("render", "-", stdin=printed).stdout == cli("render", EXAMPLE, "-n", kube.namespace).stdout != ""
    )


def test_the_crd_applies_and_explains_itself(kube):
    kube.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=cli("crd").stdout)
    kube.wait_until_served("EtcdCluster")
    assert "survives the loss of one" in eventually(lambda: kube.kubectl("explain", "etcdcluster.spec.size"))
    kube.kubectl("apply", "-f", EXAMPLE)
    assert kube.get("EtcdCluster", "demo")["status"] == {"observedGeneration": -1}
    assert kube.kubectl("get", "etcd").split()[:7] == [
        "NAME",
        "READY",
        "SIZE",
        "HEALTHY",
        "VERSION",
        "REASON",
        "AGE",
    ]


@pytest.mark.parametrize(
    "text",
    [
        ONE.replace(": ", ":\xa0").replace(":\n", ":\xa0"),
        "// note\n" + json.dumps(widget(), indent=1).replace("\n", ""),
    ],
)
def test_a_garbled_resource_in_a_folder_is_not_passed_over(tmp_path, text):
    result = render(write_files(tmp_path, {"a.yaml": text}))
    assert result.exit_code == 2
    assert "a.yaml:" in result.stderr
