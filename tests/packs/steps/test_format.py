"""What the probes' and the steps' templates may say."""

import json

import pytest

from reconciler.manifests.problems import InputError
from reconciler.packs.install.crd import build_crd
from reconciler.packs.install.permissions import needed_permissions
from reconciler.packs.loader import load_packs
from reconciler.packs.steps.calls import host_and_port
from tests.support.objects import secret
from tests.support.packs import cli, make_pack, render_spec, sample, write_pack

POD = """\
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: {{ generated("s", "key") }}}}
---
apiVersion: v1
kind: Pod
metadata: {name: p}
spec: {containers: [{name: main, image: i}]}
"""
PROBE = "role: {exec: {command: [role]}, assume: a}"
READS = {"login": {"apiVersion": "v1", "kind": "Secret", "name": "login"}}
READ = "{{ reads.login.data.password | b64decode }}"


def errors(tmp_path, steps="", probes=PROBE, uses=("exec", "http", "restart")):
    files = {"_steps.yaml.j2": steps, "_probes.yaml.j2": probes}
    pack = write_pack(tmp_path, POD, files, owns=["v1/Pod", "v1/Secret"], uses=uses, reads=READS)
    login = secret("login", password="canary pass/word", user="operator")
    stdin = f"{json.dumps(sample({'user': 'operator'}))}\n---\n{json.dumps(login)}"
    result = cli("render", "-", "--packs", pack, stdin=stdin)
    assert "canary" not in result.output
    return result.stderr if result.exit_code else ""


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("name: x", "must be a list of steps"),
        ("- {restart: p}", "_steps.yaml.j2:1: [0].name: is required"),
        ("- {name: x, restart: q}", "q is not one of this resource's pods"),
        ("- {name: x, exec: {pod: p, command: ls -l}}", "command: must be a list"),
        ("- {name: x, restart: p, timeout: soon}", "timeout: must be from 1s to 1d"),
        ("- {name: x, restart: p, expect: {p: {rol: b}}}", 'did you mean "role"?'),
        ("- {name: x, restart: p, expcet: {}}", 'did you mean "expect"?'),
        ("- {wait: why, record: {a: b}}", "does not go with wait or stall"),
        ("- {name: x, http: {url: 'ftp://a/'}}", "must be http://HOST"),
        ("- {name: x, http: {url: 'http://a/', ca: x}}", "is only for HTTPS"),
        ('- {name: x, http: {url: "http://a/", headers: {a: "b\\nc: d"}}}', "a header's name and one line"),
        (f"- {{name: x, exec: {{pod: p, command: [login, {READ}]}}}}", "holds a Secret's value"),
        ('- {name: x, exec: {pod: p, command: ["-p{{ generated("s", "key") }}"]}}', "holds a Secret's value"),
        (
            '- {name: x, http: {url: "http://a/?p={{ reads.login.data.password | b64decode | urlencode }}"}}',
            "holds a Secret's value",
        ),
        (f"- {{name: x, restart: p, record: {{key: {READ}}}}}", "holds a Secret's value"),
    ],
)
def test_a_bad_step_is_refused_with_its_place(tmp_path, steps, words):
    assert words in errors(tmp_path, steps)


@pytest.mark.parametrize(
    ("probes", "words"),
    [
        ("- a", "must be a map from each probe's name"),
        ("a-b: {exec: {command: [x]}}", "a probe's name is a letter"),
        ("a: {exec: {command: [x]}, timeout: 2m}", "_probes.yaml.j2:1: a.timeout: must be from 1s to 1m"),
        ("a: {http: {url: 'http://a/'}, assume: x}", "must be a map of status and body"),
        ("{% for n in range(21) %}\np{{ n }}: {exec: {command: [x]}}\n{% endfor %}", "more than 20 probes"),
        (f"a: {{exec: {{command: [{READ}]}}}}", "holds a Secret's value"),
    ],
)
def test_a_bad_probe_is_refused_with_its_place(tmp_path, probes, words):
    assert words in errors(tmp_path, probes=probes)


def test_a_secret_may_go_to_stdin_and_a_public_name_in_a_secret_anywhere(tmp_path):
    user = "{{ reads.login.data.user | b64decode }}"
    assert errors(tmp_path, f"- {{name: x, exec: {{pod: p, command: [login, {user}], stdin: {READ}}}}}") == ""


def test_a_pack_does_only_what_it_lists(tmp_path):
    assert "add restart to uses in pack.yaml" in errors(tmp_path, "- {name: x, restart: p}", uses=["exec"])
    assert "add exec to uses in pack.yaml" in errors(tmp_path, uses=[])


@pytest.mark.parametrize(
    ("url", "host"),
    [("https://A.test/x", "a.test:443"), ("http://a.test:81?x", "a.test:81"), ("http://[::1]/", "[::1]:80")],
)
def test_a_urls_host_is_named_as_the_flag_names_it(url, host):
    assert host_and_port(url) == host


@pytest.mark.parametrize(
    "url",
    [
        "http://a.test@b.test/",
        "http://a.test\\@b.test/",
        "http://a.test\t.b.test/",
        "http://a.test:99999/",
        "//a.test",
    ],
)
def test_a_url_whose_host_is_in_doubt_has_none(url):
    with pytest.raises(ValueError, match=r"must|range"):
        host_and_port(url)


def test_rbac_grants_what_the_pack_lists_and_no_more():
    def granted(steps="", **options):
        pack = make_pack(files={"_steps.yaml.j2": steps}, owns=["apps/v1/StatefulSet"], **options)
        needs = needed_permissions([pack])
        return {
            name: set(needs[name].verbs)
            for name in ("Pod", "Pod/exec", "Sample.tests.example.com")
            if name in needs
        }

    read = {"get", "list", "watch"}
    assert granted() == {"Pod": read, "Sample.tests.example.com": read}
    assert granted("{% if deleting %}{% endif %}", uses=["exec", "restart"]) == {
        "Pod": read | {"delete"},
        "Pod/exec": {"get", "create"},
        "Sample.tests.example.com": read | {"patch"},
    }


def test_an_older_pack_keeps_its_own_use_of_the_new_names():
    files = {
        "_probes.yaml.j2": "uid: '{{ uid | default(1000) }}'\n",
        "_other.j2": "{% set uid, pods = 1, 2 %}",
    }
    template = (
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: { {% include '_probes.yaml.j2' %} }}"
    )
    status = {"type": "object", "properties": {"steps": {"type": "integer"}}}
    pack = make_pack(template, files, owns=["v1/ConfigMap", "apps/v1/Deployment"], statusSchema=status)
    assert render_spec(pack)[0]["data"] == {"uid": "1000"}
    assert needed_permissions([pack])["Pod"].verbs == ("list",)
    schema = build_crd(pack)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert schema["properties"]["status"]["properties"]["steps"] == {"type": "integer"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"requests": {"go": {}}, "files": {}}, "nothing would carry these out"),
        ({"requests": {"go": {"parameters": {"id": {"type": "string"}}}}}, "and not id"),
        ({"requests": {"go": {"parameters": {"a": {"type": "array"}}}}}, "must be string, integer"),
        ({"requests": {"go": {"required": ["a"]}}}, "is not under parameters"),
        ({"statusSchema": {"type": "object", "properties": {"steps": {"type": "string"}}}}, "rename yours"),
        ({"driver": "etcd"}, "from its driver or from _steps.yaml.j2"),
    ],
)
def test_a_definition_that_does_not_fit_the_steps_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        make_pack(**{"files": {"_steps.yaml.j2": ""}} | options)


def test_only_the_first_bundled_packs_are_loaded_unasked():
    assert [pack.kind.name for pack in load_packs([])[0]] == ["EtcdCluster", "WebApp"]
