"""Output that differs between two renders. Each render here is that of a new process."""

import pytest

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.secrets import as_stored, decode, encode
from reconciler.packs.charts.go_templates import with_a_later_clock, with_sorted_keys
from reconciler.packs.loader import load_pack, read_files
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.settings import load_settings
from tests.support.charts import (
    RANDOM_CHART,
    config_map_template,
    forget_renders,
    render_pack,
    write_chart_pack,
)
from tests.support.packs import admitted, cli, sample


class Release:
    """Stores what it renders, as a cluster would."""

    def __init__(self, folder, monkeypatch):
        self.pack, self._monkeypatch, self.objects = load_pack(read_files(folder), "pack"), monkeypatch, {}

    def apply(self, **spec):
        """The names of the objects that change."""
        forget_renders(self._monkeypatch)
        existing = {ObjectId.of(item): item for item in self.objects.values()}
        inputs = Inputs(admitted(self.pack, sample(spec)), load_settings(), existing=existing, new_value=str)
        before = self.objects
        self.objects = {item.id.name: as_stored(item.manifest) for item in render(self.pack, inputs).objects}
        return {name for name, item in self.objects.items() if item != before.get(name)}

    def secret(self, key):
        return decode(self.objects["login"]["data"][key])

    @property
    def pod(self):
        return self.objects["app"]["spec"]["template"]


@pytest.fixture
def release(helm, tmp_path, monkeypatch):
    def install(template="", chart=RANDOM_CHART):
        release = Release(write_chart_pack(tmp_path, template, chart), monkeypatch)
        release.apply()
        return release

    return install


def test_nothing_changes_on_a_restart_or_an_unrelated_change(release):
    app = release()
    assert len(app.secret("password")) == 16
    assert app.apply() == set()
    assert app.apply(size=2) == {"settings"}


def test_what_embeds_a_password_follows_the_spec_and_restarts_the_pods(release):
    app = release()
    password, pod = app.secret("password"), app.pod
    assert app.apply(host="other") == {"login", "app"}
    assert (app.secret("password"), app.secret("url")) == (password, f"db://{password}@other")
    assert app.pod["metadata"]["annotations"]["checksum"] != pod["metadata"]["annotations"]["checksum"]
    assert app.apply(host="other") == set()


def test_a_password_that_is_given_or_edited_is_used(release):
    app = release()
    app.objects["login"]["data"]["password"] = encode("by-hand")
    app.apply()
    assert app.secret("url") == "db://by-hand@db"
    app.apply(password="given")
    assert app.secret("url") == "db://given@db"


def test_a_key_that_is_missing_is_found_in_the_one_that_embeds_it(release):
    app = release()
    password = app.secret("password")
    del app.objects["login"]["data"]["password"]
    app.apply()
    assert (app.secret("password"), app.secret("url")) == (password, f"db://{password}@db")


def test_the_checksum_that_helm_left_is_kept(release):
    app = release()
    del app.objects["app"]["metadata"]["annotations"]
    app.pod["metadata"]["annotations"]["checksum"] = "ab" * 32
    pod = app.pod
    app.apply()
    assert (app.apply(), app.pod) == (set(), pod)


def test_a_value_in_a_list_is_found_after_it_has_moved(release):
    app = release()
    (container,) = app.pod["spec"]["containers"]
    app.apply(first=["--seed-file=x", "y" * 19])
    (moved,) = app.pod["spec"]["containers"]
    assert moved["args"] == ["--seed-file=x", "y" * 19, *container["args"]]
    app.apply()
    assert app.pod["spec"]["containers"] == [container]


def test_a_certificate_and_its_copy_stay_together(release):
    template = """{{ $ca := genCA "ca" 1 }}
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {ca: {{ b64enc $ca.Cert }}, key: {{ b64enc $ca.Key }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: trust}, data: {pem: {{ quote $ca.Cert }}, b64: {{ b64enc $ca.Cert }} }}
"""  # noqa: E501
    app = release(template, {})
    trust = app.objects.pop("trust")
    assert (app.apply(), app.objects["trust"]) == ({"trust"}, trust)
    del app.objects["login"]
    assert app.apply() == {"login", "trust"}
    assert app.objects["trust"]["data"] == {"pem": app.secret("ca"), "b64": encode(app.secret("ca"))}


def test_a_render_without_a_cluster_is_always_the_same(helm, tmp_path, monkeypatch):
    pack = write_chart_pack(tmp_path, "", RANDOM_CHART)
    first = render_pack(pack)
    forget_renders(monkeypatch)
    assert (first.exit_code, first.stdout) == (0, render_pack(pack).stdout)
    assert "url: db://(generated)@db" in first.stdout
    assert "do not apply it" in first.stderr


def test_lint_names_the_fields_until_the_pack_supplies_them(helm, tmp_path):
    said = cli("lint", write_chart_pack(tmp_path, "", RANDOM_CHART)).output
    assert "templates/login.yaml: Secret/login: data.password: differs in each render" in said
    assert "Deployment/app: spec.template.metadata.annotations.day: differs" in said
    assert "containers[name=main].args[*]: differs" in said
    assert "templates/login.yaml:1: lookup finds nothing" in said
    assert "stringData.url" not in said
    values = {"_values.yaml.j2": "password: {{ generated('login', 'password') }}"}
    assert "data.password" not in cli("lint", write_chart_pack(tmp_path, "", RANDOM_CHART, values)).output


def test_the_clock_is_found_in_values_too_and_keys_have_one_order(helm, tmp_path):
    data = 'at: "{{ tpl .Values.at . }}"\n  keys: {{ keys .Values.map | join "" }}'
    spec = {"at": "{{ now | unixEpoch }}", "map": dict.fromkeys("abcdefghijkl", 1)}
    printed = render_pack(write_chart_pack(tmp_path, config_map_template(data)), spec).stdout
    assert "at: (generated)\n  keys: abcdefghijkl" in printed


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (config_map_template("a: b", "{{ randAlpha 9 | lower }}"), "metadata.name of a ConfigMap differs"),
        (config_map_template("{{ randAlpha 9 }}: b"), "data of a ConfigMap differs each time"),
    ],
)
def test_what_cannot_be_kept_is_refused(helm, tmp_path, template, said):
    result = render_pack(write_chart_pack(tmp_path, template))
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{{ keys .a }}", "{{ keys .a  | sortAlpha }}"),
        ("{{- range .a | keys -}}", "{{- range .a | keys | sortAlpha  -}}"),
        ("{{ first (keys (f .a | g) .b) }}", "{{ first (keys (f .a | g) .b | sortAlpha ) }}"),
        ("{{ now.Year }}", '{{ (dateModify "9637h1m1s" now).Year }}'),
        ('{{ f "}}" now }}', '{{ f "}}" (dateModify "9637h1m1s" now) }}'),
        ('keys now {{ .keys $now "now keys" `{{ now }}` }} {{/* now, keys */}}', None),
    ],
)
def test_only_calls_are_edited(before, after):
    assert with_a_later_clock(with_sorted_keys(before.encode())).decode() == (after or before)
