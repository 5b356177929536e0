"""Filters, files, libraries, Kubernetes' types, and reads and generated values without a cluster."""

import json

import pytest
import yaml

from reconciler.manifests.problems import InputError
from reconciler.packs.install.crd import build_crd
from reconciler.packs.loader import load_packs
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.resources import admit
from tests.support.objects import secret
from tests.support.packs import ROOT, cli, make_pack, render_spec, sample, write_files, write_pack
from tests.support.repo import Preview

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
WEBAPP = yaml.safe_load((ROOT / "templates/webapp/examples/minimal.yaml").read_text())


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'é' | b64encode", "w6k="),
        ("'w6k=' | b64decode", "é"),
        ("('abc' | sha256)[:8] ~ ('abc' | sha1)[:8]", "ba7816bfa9993e36"),
        ("{'b': ['no'], 'a': 1} | toyaml", 'b:\n  - "no"\na: 1\n'),
        ("{'b': true, 'a': none} | tojson", '{"a": null, "b": true}'),
        ("['a: [on]' | fromyaml, '[1]' | fromjson]", [{"a": [True]}, [1]]),
        (
            "{'a': {'x': 1, 'l': [1]}} | merge(none, {'a': {'y': 2, 'l': [2]}})",
            {"a": {"x": 1, "l": [2], "y": 2}},
        ),
        ("[{'a': 1, 'b': 2} | pick('a'), {'a': 1, 'b': 2} | omit('a')]", [{"a": 1}, {"b": 2}]),
        ("['1Gi' | quantity, '250m' | quantity]", [1073741824, 0.25]),
        (
            "[(('1Gi' | quantity) * 0.75) | toquantity, 0.5 | toquantity, 0 | toquantity]",
            ["768Mi", "500m", "0"],
        ),
        (
            "['ok-1' | dnsname, 'A_b' | dnsname != 'a.b' | dnsname, ('x' * 99) | dnsname(20) | length]",
            ["ok-1", True, 20],
        ),
        ("['a1' | regex_search('[0-9]'), 'a1' | regex_replace('([0-9])', '<\\\\1>')]", [True, "a<1>"]),
        ("'v1.10' | version > '1.9.3-rc' | version", True),
        ("0 | required('no')", 0),
    ],
)
def test_filters(expression, expected):
    assert render_spec(make_pack(HEAD + f"x: {{{{ {expression} }}}}"))[0]["x"] == expected


def test_a_file_stays_verbatim():
    text = "expr: up == 0\nsummary: {{ $labels.job }} {% is down\n"
    pack = make_pack(HEAD + "data: {rules: {{ file('rules/a.yaml.j2') }}}", {"files/rules/a.yaml.j2": text})
    assert render_spec(pack)[0]["data"] == {"rules": text}


def test_a_library_is_shared_and_is_part_of_the_digest(tmp_path):
    library = write_files(
        tmp_path / "lib", {"names.yaml.j2": "{% macro full() %}{{ namespace }}-{{ name }}{% endmacro %}"}
    )
    folder = write_pack(
        tmp_path / "pack",
        '{% import "@common/names.yaml.j2" as names %}\n' + HEAD + "x: {{ names.full() }}",
        libraries={"common": "../lib"},
    )
    (before,), _ = load_packs([folder])
    assert [item["x"] for item in render_spec(before)] == ["ns-one"]
    write_files(library, {"more.j2": ""})
    assert load_packs([folder])[0][0].digest != before.digest


def with_fields(**fields):
    return {"type": "object", "properties": fields}


@pytest.mark.parametrize(
    ("template", "options", "expected"),
    [
        (HEAD + "x: {{ file('a') }}", {}, 'the pack has no file "files/a"'),
        (HEAD + "x: {{ none | required('say x') }}", {}, "main.yaml.j2:4: say x"),
        (HEAD + "x: {{ generated('a', 'key') }}", {}, "render Secret/a with this very value under key"),
        (HEAD + "x: {{ checksum('ConfigMap', 'b') }}", {}, "checksum: ConfigMap/b is not rendered"),
        (HEAD + "x: {{ checksum('ConfigMap', 'a') }}", {}, "depends on itself"),
        (
            HEAD.replace("a}", "a, annotations: {template-reconciler.dev/wave: 1}}"),
            {},
            "must be an integer, in quotes",
        ),
        (
            HEAD.replace("a}", "a, annotations: {template-reconciler.dev/kep: 'true'}}"),
            {},
            'did you mean "keep"?',
        ),
        (
            "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {ttlSecondsAfterFinished: 5}}",
            {"owns": ["batch/v1/Job"]},
            "would run again",
        ),
        (HEAD, {"resource": {"scope": "Cluster"}}, "metadata.namespace: is required"),
        (HEAD, {"owns": ["v1/Namespace"]}, "Namespace has no namespace: set resource.scope to Cluster"),
        (HEAD, {"schema": with_fields(a={"$ref": "Afinity"})}, 'did you mean "Affinity"?'),
        (HEAD, {"schema": with_fields(a={"$ref": "JSONSchemaProps"})}, "contains itself"),
        (HEAD, {"schema": with_fields(patches={"type": "string"})}, "rename yours"),
        (
            HEAD,
            {"protect": [{"kind": "ConfigMap", "paths": ["dtaa"]}]},
            'the schema has no dtaa; did you mean "data"?',
        ),
        (
            HEAD,
            {
                "schema": with_fields(),
                "reads": {"a": {"apiVersion": "v1", "kind": "Secret", "nameFrom": "spec.a"}},
            },
            "the schema has no spec.a",
        ),
        (
            HEAD,
            {"readiness": [{"apiVersion": "v1", "kind": "ConfigMap", "ready": "slef.a"}]},
            "not valid CEL",
        ),
    ],
)
def test_an_authors_mistake_is_explained(template, options, expected):
    def load_and_render():
        pack = make_pack(template, **options)
        render(pack, Inputs(admit(sample(namespace="ns") if pack.is_namespaced else sample(), pack)[0], {}))

    with pytest.raises(InputError) as raised:
        load_and_render()
    assert expected in str(raised.value)


def test_the_server_takes_kubernetes_types_and_deprecations_in_a_crd(kube):
    names = [
        "Affinity",
        "Container",
        "Volume",
        "PodSpec",
        "TopologySpreadConstraint",
        "LabelSelector",
        "Quantity",
        "IngressSpec",
        "#/definitions/io.k8s.api.core.v1.ServicePort",
    ]
    fields = {f"f{index}": {"$ref": name} for index, name in enumerate(names)}
    crd = build_crd(
        make_pack(
            kind="Typed", schema=with_fields(old={"type": "string", "x-deprecated": "use f0."}, **fields)
        )
    )
    response = kube.request(
        "POST",
        kube.path("CustomResourceDefinition"),
        json=crd,
        params={"dryRun": "All", "fieldValidation": "Strict"},
    )
    assert response.ok, response.text
    assert "Deprecated: use f0." in response.text


def test_a_deprecated_field_warns_and_still_renders(tmp_path):
    pack = write_pack(tmp_path, HEAD, schema=with_fields(old={"type": "string", "x-deprecated": "use new"}))
    result = cli("render", "-", "--packs", pack, stdin=json.dumps(sample({"old": "x"})))
    assert (result.exit_code, result.stderr) == (0, "warning: <stdin>:1: spec.old: is deprecated: use new\n")


def webapp(**spec):
    return WEBAPP | {"spec": WEBAPP["spec"] | spec}


def test_offline_output_marks_what_it_cannot_know():
    result = cli("render", "-", stdin=json.dumps(webapp(secrets=[{"name": "db"}])))
    assert "SECRET_KEY: (generated)" in result.stdout
    assert 'checksum/secrets: "(unknown: Secret/db)"' in result.stdout
    assert result.stderr.count("do not apply it") == 2


def test_an_unknown_read_passes_through_fields_filters_and_checks(tmp_path):
    template = (
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: {{ "
        "reads.db.data['a.b'] | b64decode | upper }}}}"
    )
    pack = write_pack(
        tmp_path,
        template,
        owns=["v1/Secret"],
        reads={"db": {"apiVersion": "v1", "kind": "Secret", "name": "db"}},
    )
    assert (
        'a: "(unknown: Secret/db)"' in cli("render", "-", "--packs", pack, stdin=json.dumps(sample())).stdout
    )


def test_a_preview_restarts_for_a_read_secret_or_a_patched_sibling_and_never_for_a_placeholder(repo):
    def preview():
        return Preview(cli("diff", "apps", "--base=main", "--format=json"))

    spec = {"secrets": [{"name": "db"}]}
    repo.commit({"apps/app.json": webapp(**spec), "apps/db.json": secret("db", url="canary-old")})
    repo.write(
        {"apps/db.json": secret("db", url="canary-old") | {"metadata": {"name": "db", "labels": {"a": "b"}}}}
    )
    assert preview().exit_code == 0

    patch = {"target": {"kind": "ConfigMap"}, "merge": {"data": {"A": "1"}}}
    repo.write(
        {"apps/app.json": webapp(**spec, patches=[patch]), "apps/db.json": secret("db", url="canary-new")}
    )
    checksums = [f'spec.template.metadata.annotations["checksum/{name}"]' for name in ("env", "secrets")]
    assert sorted(preview().fields) == ["data", *checksums]
    assert preview().consequences == ["restart: the pods of Deployment/shop will restart"]


def test_a_resource_cannot_set_marks_through_a_map_that_is_passed_on():
    ingress = {"host": "a.test", "annotations": {"template-reconciler.dev/keep": "true"}}
    assert "is for templates to set" in cli("render", "-", stdin=json.dumps(webapp(ingress=ingress))).stderr


def test_a_read_object_that_leaves_the_files_is_a_note_and_no_restart(repo):
    repo.commit({"apps/app.json": webapp(secrets=[{"name": "db"}]), "apps/db.json": secret("db", url="a")})
    (repo.folder / "apps/db.json").unlink()
    preview = Preview(cli("diff", "apps", "--base=main", "--format=json"))
    assert preview.changes == []
    assert preview.consequences[0].startswith("note: Secret/db has left the files")


def test_a_malformed_read_object_is_named():
    text = (
        json.dumps(webapp(secrets=[{"name": "db"}]))
        + "\n"
        + json.dumps(secret() | {"metadata": {"name": "db", "annotations": "x"}})
    )
    assert "<stdin>:2: metadata.annotations: must be a map" in cli("render", "-", stdin=text).stderr
