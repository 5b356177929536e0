"""Charts as real ones are written, rendered by the real helm."""

import json
import subprocess

import pytest
import yaml

from reconciler.manifests.names import KEEP, PREFIX
from reconciler.packs.charts.files import to_archive
from tests.support.charts import CHART, OWNS, config_map_template, render_pack, write_chart_pack
from tests.support.objects import crd
from tests.support.packs import ANY_SPEC, cli, write_files

SIZE = config_map_template("size: {{ .Values.size | quote }}")
UNTIDY = """
# only a comment
---
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-untidy
  namespace: {{ .Release.Namespace }}
  annotations:
  creationTimestamp: null
  labels:
    app: first
    app.kubernetes.io/managed-by: {{ .Release.Service }}
    app: last
binaryData:
  logo: {{ .Files.Get "logo.png" | b64enc }}
data:
  values: {{ toJson .Values | quote }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  monitors: "{{ .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}"
"""


def rendered(*arguments):
    result = render_pack(*arguments)
    assert result.exit_code == 0, result.stderr
    return {item["metadata"]["name"]: item for item in yaml.safe_load_all(result.stdout)}


def test_a_chart_renders_as_it_does_for_helm(helm, tmp_path):
    rule = {"kubeVersion": "1.31.2", "apiVersions": ["monitoring.coreos.com/v1"]}
    pack = write_chart_pack(tmp_path, UNTIDY, {"values.yaml": "kept: 1\ndropped: 2"}, rule=rule)
    write_files(pack, {"_values.yaml.j2": "<<: {{ spec }}\ndropped: null"})
    (pack / "charts/app/logo.png").write_bytes(b"\x89\xff\r\n\x00")
    texts = ["on", "1e3", "010", "a: b", "two\nlines\n", "\U0001f600\u2028\x7f", "{{ x }}", ""]
    objects = rendered(pack, {"texts": texts})
    untidy = objects["one-untidy"]
    assert list(objects) == ["one-untidy", "listed"]
    assert json.loads(untidy["data"].pop("values")) == {"kept": 1, "texts": texts}
    assert untidy["data"] == {"kube": "v1.31.2", "monitors": "true"}
    assert untidy["binaryData"] == {"logo": "if8NCgA="}
    labels = {key: value for key, value in untidy["metadata"].pop("labels").items() if PREFIX not in key}
    assert labels == {"app": "last", "app.kubernetes.io/managed-by": "Helm"}
    assert untidy["metadata"] == {"name": "one-untidy", "namespace": "default"}


def test_a_packaged_chart_with_a_packaged_subchart(helm, tmp_path):
    chart = write_files(tmp_path / "chart", CHART | {"templates/a.yaml": SIZE, "charts/.keep": ""})
    inner = {
        "Chart.yaml": b"apiVersion: v2\nname: db\nversion: 2.0.0",
        "templates/a.yaml": config_map_template("size: {{ .Values.size | quote }}", "db").encode(),
    }
    (chart / "charts/db-2.0.0.tgz").write_bytes(to_archive(inner))
    pack = write_chart_pack(tmp_path / "pack", "", rule={"path": "app-1.0.0.tgz"})
    subprocess.run([helm.real, "package", chart, "-d", pack], check=True, env={"HOME": str(tmp_path)})
    objects = rendered(pack, {"size": 1, "db": {"size": 2}})
    assert {name: item["data"]["size"] for name, item in objects.items()} == {"settings": "1", "db": "2"}


def test_its_objects_take_patches_and_checksums_and_must_be_owned(helm, tmp_path):
    own = config_map_template("sum: {{ checksum('ConfigMap', 'settings') }}", "own")
    pack = write_chart_pack(tmp_path, SIZE, files={"own.yaml.j2": own})
    patch = {"target": {"kind": "ConfigMap", "name": "settings"}, "merge": {"data": {"size": "9"}}}
    plain, patched = rendered(pack, {"size": 1}), rendered(pack, {"size": 1, "patches": [patch]})
    assert patched["settings"]["data"] == {"size": "9"}
    assert patched["own"]["data"] != plain["own"]["data"]
    refused = render_pack(write_chart_pack(tmp_path / "other", SIZE, owns=["v1/Secret"])).stderr
    assert (
        "charts/app/templates/main.yaml: ConfigMap/settings: kind: ConfigMap (v1) is not under owns"
        in refused
    )


SCOPES = """
{apiVersion: v1, kind: ConfigMap, metadata: {name: here}, data: {in: {{ .Release.Namespace }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: other}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role, namespace: stray}}
---
{apiVersion: others.example.com/v1, kind: Global, metadata: {name: defined}}
---
{apiVersion: others.example.com/v1, kind: Issuer, metadata: {name: listed}}
---
{apiVersion: others.example.com/v1, kind: Local, metadata: {name: unknown}}
"""


@pytest.mark.parametrize(("spec", "namespace"), [({}, "app-one"), ({"namespace": "shop"}, "shop")])
def test_a_cluster_scoped_resource_has_its_release_in_a_namespace(helm, tmp_path, spec, namespace):
    definition = crd("Global", ANY_SPEC)
    definition["spec"]["scope"] = "Cluster"
    pack = write_chart_pack(
        tmp_path,
        SCOPES,
        {"crds/all.yaml": f"{json.dumps(crd('Local', ANY_SPEC))}\n---\n{json.dumps(definition)}"},
        rule={"namespace": "app-{name}", "namespaceFrom": "spec.namespace", "clusterScopedKinds": ["Issuer"]},
        owns=[
            *OWNS,
            "rbac.authorization.k8s.io/v1/ClusterRole",
            "apiextensions.k8s.io/v1/CustomResourceDefinition",
            *(f"others.example.com/v1/{kind}" for kind in ("Global", "Issuer", "Local")),
        ],
        resource={"scope": "Cluster"},
    )
    objects = rendered(pack, spec)
    definitions = [objects.pop(f"{plural}.others.example.com") for plural in ("locals", "globals")]
    assert [item["metadata"]["annotations"][KEEP] for item in definitions] == ["true", "true"]
    assert {name: item["metadata"].get("namespace") for name, item in objects.items()} == {
        **dict.fromkeys(["here", "unknown"], namespace),
        **dict.fromkeys(["role", "defined", "listed"]),
        "elsewhere": "other",
    }
    assert objects["here"]["data"] == {"in": namespace}


def test_a_pending_value_holds_the_chart_and_starts_no_helm(helm, tmp_path):
    files = {
        "own.yaml.j2": "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}",
        "_values.yaml.j2": "size: {{ live('ConfigMap', 'own').metadata.uid }}",
    }
    pack = write_chart_pack(tmp_path, SIZE, files=files)
    assert (list(rendered(pack)), helm.runs) == (["own"], [])
    assert "_values.yaml.j2:1: no example gets past this" in cli("lint", pack).output
    live = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own", "uid": "abc"}}
    assert rendered(pack, {}, live)["settings"]["data"] == {"size": "abc"}


@pytest.mark.parametrize(
    ("template", "values", "said"),
    [
        ("{{ required 'x' }}", "{}", "app/templates/main.yaml:1"),
        ('{{ required "size is needed" .Values.size }}', "{}", "size is needed"),
        ("a: b", "{}", "templates/main.yaml: renders a document that has no apiVersion and kind"),
        ("apiVersion: v1\nkind: Secret", "{}", "renders a Secret that has no name"),
        (SIZE, "- 1", "_values.yaml.j2:1: a chart's values must be one map"),
        (SIZE, "size: {{ nothing }}", '_values.yaml.j2:1: "nothing" is undefined'),
    ],
)
def test_mistakes_are_explained(helm, tmp_path, template, values, said):
    result = render_pack(write_chart_pack(tmp_path, template, files={"_values.yaml.j2": values}))
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_a_changed_chart_is_previewed_and_is_not_taken_for_manifests(helm, repo):
    mentions_the_kind = SIZE + "  # tests.example.com/v1 Sample\n"
    write_chart_pack(repo.folder, mentions_the_kind, {"values.yaml": "size: 1"})
    repo.commit()
    repo.write({"charts/app/values.yaml": "size: 2"})
    result = cli("diff", "--base=main", "--packs=.", ".")
    assert (result.exit_code, result.stderr) == (1, ""), result.output
    assert '@@ data.size @@\n  - "1"\n  + "2"' in result.stdout
    assert "Helm" not in result.stdout
