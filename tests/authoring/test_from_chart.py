import json

import pytest
import yaml

from reconciler.packs.charts.files import to_archive
from tests.support.charts import CHART, config_map_template
from tests.support.packs import cli, write_files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("helm")]

VALUES = """
# -- (int) The number of pods
replicas: 1
## @param image.tag The tag
image:
  tag: 1.2
  pull: Always  # When to pull
# Shown to visitors.
# On every page.
#   greeting: hi
greeting: hello
password: ""
patches: []
"""
SETTINGS = config_map_template("all: {{ toJson .Values | quote }}")
OPTIONAL = """
{{- if .Values.extras }}
apiVersion: {{ include "version" . }}
kind: HorizontalPodAutoscaler
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
---
apiVersion: v1
kind: Pod
metadata: {annotations: {"helm.sh/hook": test}}
{{- end }}
"""
FILES = CHART | {"values.yaml": VALUES, "templates/main.yaml": SETTINGS, "templates/extras.yaml": OPTIONAL}
ROLE = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: reader}\n"


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files=None, *flags):
        write_files(tmp_path / "chart", FILES | (files or {}))
        return cli("init", "shop", "--from-chart", "chart", *flags)

    return run


@pytest.fixture
def definition(tmp_path):
    return lambda: yaml.safe_load((tmp_path / "shop/pack.yaml").read_text())


def render(spec, *others):
    shop = {"apiVersion": "example.com/v1alpha1", "kind": "Shop", "metadata": {"name": "one"}, "spec": spec}
    return cli("render", "-", "--packs=shop", stdin="\n---\n".join(map(json.dumps, [shop, *others])))


def values_seen(result):
    assert result.exit_code == 0, result.stderr
    (settings,) = (item for item in yaml.safe_load_all(result.stdout) if item["kind"] == "ConfigMap")
    return json.loads(settings["data"]["all"])


def test_the_pack_passes_its_checks_and_renders_what_helm_does(init, helm, tmp_path):
    assert init().exit_code == 0
    assert (cli("lint", "--strict", "shop").exit_code, cli("test", "shop").stderr) == (0, "1 passed\n")
    (by_helm,) = filter(None, yaml.safe_load_all(helm.template(tmp_path / "chart")))
    assert values_seen(render({})) == json.loads(by_helm["data"]["all"])


def test_the_spec_is_the_values_and_the_secret_wins(init):
    init()
    hidden = json.dumps({"password": "opensesame", "image": {"pull": "Never"}})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "v"}}
    spec = {"valuesSecretName": "v", "image": {"tag": "v2", "pull": "Always"}, "greeting": None, "new": [1]}
    rest = {"replicas": 1, "patches": [], "new": [1]}
    assert values_seen(render(spec, secret | {"stringData": {"values.yaml": hidden}})) == rest | {
        "image": {"tag": "v2", "pull": "Never"},
        "password": "opensesame",
    }
    # As in a pull request, where the Secret is not among the files.
    without = render(spec)
    assert values_seen(without) == rest | {"image": spec["image"], "password": ""}
    assert "Secret/v" in without.stderr


def test_the_schema_has_the_types_and_comments_of_values_yaml(init, definition):
    init()
    fields = definition()["schema"]["properties"]
    described = {
        name: field.get("description") for name, field in (fields | fields["image"]["properties"]).items()
    }
    assert [described[name] for name in ("replicas", "tag", "pull", "greeting", "password")] == [
        "The number of pods (default: 1)",
        "The tag (default: 1.2)",
        'When to pull (default: "Always")',
        'Shown to visitors. On every page. (default: "hello")',
        None,
    ]
    assert "spec.replicas: must be an integer" in render({"replicas": "many"}).stderr


def test_the_schema_prefers_values_schema_json(init):
    colour = {"type": "string", "enum": ["red", "blue"]}
    tree = {"type": "object", "properties": {"child": {"$ref": "#/$defs/tree"}}}
    fields = {"colour": {"$ref": "#/$defs/colour"}, "tree": {"$ref": "#/$defs/tree"}}
    schema = {"$defs": {"colour": colour, "tree": tree}, "properties": fields, "additionalProperties": False}
    assert init({"values.yaml": "", "values.schema.json": json.dumps(schema)}).exit_code == 0
    spec = {"colour": "red", "tree": {"child": {"child": {}}}}
    assert values_seen(render(spec)) == spec
    assert "spec.colour: must be one of" in render({"colour": "green"}).stderr
    assert 'did you mean "colour"' in render({"color": "red"}).stderr


def test_owns_has_the_kinds_that_other_values_turn_on_and_that_the_resource_can_own(init, definition):
    init()
    assert [f"{kind['apiVersion']}/{kind['kind']}" for kind in definition()["owns"]] == [
        "v1/ConfigMap",
        "autoscaling/v2/HorizontalPodAutoscaler",
        "monitoring.coreos.com/v1/ServiceMonitor",
    ]


def test_a_chart_with_cluster_scoped_objects_makes_a_cluster_scoped_resource(init, definition):
    assert init({"templates/role.yaml": ROLE}).exit_code == 0
    assert definition()["resource"]["scope"] == "Cluster"
    result = render({"releaseNamespace": "team"})
    assert "releaseNamespace" not in values_seen(result)
    namespaces = {
        item["kind"]: item["metadata"].get("namespace") for item in yaml.safe_load_all(result.stdout)
    }
    assert namespaces == {"ConfigMap": "team", "ClusterRole": None}
    assert "releaseNamespace" in render({}).stderr


def test_an_archive_is_copied_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive = to_archive({name: text.encode() for name, text in FILES.items()})
    (tmp_path / "app-1.0.0.tgz").write_bytes(archive)
    assert cli("init", "shop", "--from-chart", "app-1.0.0.tgz").exit_code == 0
    assert (tmp_path / "shop/charts/app.tgz").read_bytes() == archive
    assert values_seen(render({}))["greeting"] == "hello"


def test_a_chart_that_needs_values_leaves_nothing_until_it_has_them(init, tmp_path):
    needy = {"templates/host.yaml": '# {{ required "set a host" .Values.host }}'}
    refused = init(needy)
    assert refused.exit_code != 0
    assert "set a host" in refused.stderr
    assert "--example-values" in refused.stderr
    assert not (tmp_path / "shop").exists()
    (tmp_path / "given.yaml").write_text("host: shop.example.com")
    assert init(needy, "--example-values=given.yaml").exit_code == 0
    assert cli("test", "shop").stderr == "1 passed\n"


def test_a_folder_that_is_no_chart_is_refused(tmp_path):
    (tmp_path / "other").mkdir()
    result = cli("init", tmp_path / "shop", "--from-chart", tmp_path / "other")
    assert "other: is not a chart: it has no Chart.yaml" in result.stderr
    assert not (tmp_path / "shop").exists()


@pytest.mark.parametrize("text", ["", "# none\n", "opensesame"])
def test_a_secret_without_a_map_of_values_does_not_stand_for_the_defaults(init, text):
    init()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "v"}}
    result = render({"valuesSecretName": "v"}, secret | {"stringData": {"values.yaml": text}})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "the key values.yaml of Secret/v must hold a map" in result.stderr


def test_an_object_in_another_namespace_makes_a_cluster_scoped_resource(init, definition):
    other = "{apiVersion: v1, kind: Secret, metadata: {name: far, namespace: kube-system}}"
    assert init({"templates/far.yaml": other}).exit_code == 0
    assert definition()["resource"]["scope"] == "Cluster"


def test_owns_has_a_kind_that_is_the_default_of_a_value(init, definition):
    route = """{{ with .Values.route }}
apiVersion: {{ .apiVersion | default "gateway.networking.k8s.io/v1" }}
kind: {{ default "HTTPRoute" .kind }}
{{ end }}"""
    init({"templates/route.yaml": route})
    assert {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute"} in definition()["owns"]


def test_comments_are_found_after_unusual_line_breaks(init, definition):
    assert init({"values.yaml": "# Pasted\u2028# text\u2028a: 1\n# Second\nb: x"}).exit_code == 0
    assert definition()["schema"]["properties"]["b"]["description"] == 'Second (default: "x")'


def test_a_chart_without_objects_leaves_nothing(init, tmp_path):
    assert "renders no objects" in init({"templates/main.yaml": "", "templates/extras.yaml": ""}).stderr
    assert not (tmp_path / "shop").exists()


def test_a_missing_subchart_is_not_blamed_on_the_values(init):
    result = init({"Chart.yaml": CHART["Chart.yaml"] + "dependencies: [{name: db, version: 1.0.0}]"})
    assert "helm dependency build" in result.stderr
    assert "--example-values" not in result.stderr


def test_lint_names_an_api_that_the_chart_does_not_find(init, tmp_path):
    asks = '\n{{ if .Capabilities.APIVersions.Has "%s" }}{{ end }}'
    versions = ("monitoring.coreos.com/v1", "autoscaling/v2", "security.openshift.io/v1")
    init({"templates/asks.yaml": "".join(asks % version for version in versions)})
    said = cli("lint", "shop").output
    assert "asks.yaml:2: is told that the cluster has no monitoring.coreos.com/v1" in said
    assert "1 warning" in said
    file = tmp_path / "shop/pack.yaml"
    file.write_text(
        file.read_text().replace("charts/app\n", f"charts/app\n    apiVersions: [{versions[0]}]\n")
    )
    assert cli("lint", "--strict", "shop").exit_code == 0


@pytest.mark.parametrize("call", [".Release.IsInstall", "values .Values.image"])
def test_lint_names_what_works_differently_than_in_helm(init, call):
    init({"templates/uses.yaml": f"\n{{{{ if {call} }}}}{{{{ end }}}}"})
    assert f"uses.yaml:2: {call.split()[0]} " in cli("lint", "shop").output


def test_a_chart_for_another_kubernetes_needs_its_version(init, definition):
    picky = {"Chart.yaml": CHART["Chart.yaml"] + 'kubeVersion: "<1.30.0"'}
    assert "with --kube-version" in init(picky).stderr
    assert "must be a version" in init(picky, "--kube-version=old").stderr
    assert init(picky, "--kube-version=1.29.0").exit_code == 0
    assert definition()["charts"][0]["kubeVersion"] == "1.29.0"


def test_chart_yaml_stands_for_its_folder(tmp_path):
    chart = write_files(tmp_path / "chart", FILES)
    assert cli("init", tmp_path / "shop", "--from-chart", chart / "Chart.yaml").exit_code == 0
    assert (tmp_path / "shop/charts/app/values.yaml").read_text() == VALUES
