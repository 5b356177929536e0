"""Older versions and renamed fields, without a cluster."""

import itertools
import json

import pytest

from reconciler.manifests.problems import InputError
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.packs.compatibility import lost_value
from reconciler.packs.install.crd import build_crd, name_references
from reconciler.packs.install.crd_update import updated_spec
from reconciler.packs.loader import load_pack
from reconciler.packs.resources import admit, admit_stored
from reconciler.packs.schema.rename_rules import for_both_names
from reconciler.packs.schema.renames import with_new_names
from reconciler.packs.versions import for_revision
from tests.support.packs import cli, make_pack, sample, write_files, write_pack
from tests.support.sites import GROUP, NEW_SPEC, NUMBER, OLD_SPEC, TEXT, obj, site, site_pack

RULES = "x-kubernetes-validations"


def load(stage, **options):
    return load_pack({name: text.encode() for name, text in site_pack(stage, **options).items()}, stage)


def was(old, schema=TEXT, **more):
    return schema | {"x-renamed-from": old} | more


def spec_schema(crd_spec, index=0):
    return crd_spec["versions"][index]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def test_every_spelling_renders_the_same_objects_and_the_old_ones_warn(tmp_path):
    def render(stage, manifest):
        pack = write_files(tmp_path / stage, site_pack(stage))
        return cli("render", "-", "--packs", pack, stdin=json.dumps(manifest, indent=1))

    old, new = render("both", site(OLD_SPEC)), render("both", site(NEW_SPEC, version="v1"))
    assert old.stdout == new.stdout == render("old", site(OLD_SPEC)).stdout
    assert "host: pg" in old.stdout
    assert (old.stderr.count("warning:"), new.stderr) == (9, "")
    assert f"<stdin>:2: apiVersion: is an older version of {GROUP}/v1" in old.stderr
    assert "<stdin>:10: spec.db.server: is now called host" in old.stderr
    assert f"must be {GROUP}/v1" in render("new", site({})).stderr


def test_errors_name_the_field_as_it_is_written():
    _, problems = admit(site({"db": {"server": 1}, "steps": [{"run": 2}]}), load("both"))
    errors = [str(problem).partition(": ")[0] for problem in problems if not problem.is_warning]
    assert errors == ["spec.db.server", "spec.steps[0].run"]
    assert "spec.db.host: is required" in str(admit(site({"db": {}}), load("both"))[1][0])


@pytest.mark.parametrize(
    ("spec", "content"),
    [
        ({}, "hello"),
        ({"page": "a", "content": "b"}, "b"),
        ({"content": "b", "page": "a"}, "b"),
        ({"page": "a", "content": None}, "a"),
    ],
)
def test_the_engine_defaults_and_the_new_name_wins(spec, content):
    resource, problems = admit_stored(site(spec, version="v1"), load("both"))
    assert resource.spec == {"content": content}
    assert any("has no effect" in item.message for item in problems) == (content == "b")


def test_a_revision_gets_its_own_names_in_both_directions():
    for (stage, given), (other, expected) in itertools.permutations([("old", OLD_SPEC), ("both", NEW_SPEC)]):
        pack = load(stage)
        resource, _ = admit_stored(site(given) | {"status": {"lastReadySpec": given}}, pack)
        manifest = for_revision(resource, pack, load(other)).manifest
        assert manifest["spec"] == manifest["status"]["lastReadySpec"] == expected


@pytest.mark.parametrize(
    ("spec", "last_ready", "candidate", "lost"),
    [
        (OLD_SPEC, {}, "new", "spec.content"),
        ({"steps": [{"run": "a"}]}, {}, "new", "spec.steps[0].command"),
        (NEW_SPEC, OLD_SPEC, "new", "status.lastReadySpec.content"),
        (NEW_SPEC, NEW_SPEC, "new", None),
        (NEW_SPEC, {}, "old", "spec.page"),
        (OLD_SPEC, OLD_SPEC, "old", None),
    ],
)
def test_a_name_may_be_forgotten_only_once_it_holds_no_value(spec, last_ready, candidate, lost):
    live = site(spec) | {"status": {"lastReadySpec": last_ready}}
    message = lost_value(live, load("both"), load(candidate), None)
    assert (message and message.split()[0]) == lost


def test_the_crd_has_both_names_and_neither_defaults_nor_requires_them():
    crd = build_crd(load("both"))["spec"]
    assert [(item["name"], item["storage"]) for item in crd["versions"]] == [
        ("v1", True),
        ("v1alpha1", False),
    ]
    fields = spec_schema(crd)["properties"]
    assert "default" not in fields["page"] | fields["content"]
    assert fields["db"]["properties"].keys() == fields["database"]["properties"].keys() == {"host", "server"}
    assert "required" not in fields["db"] | fields["database"]
    assert "x-renamed-from" not in json.dumps(crd)
    updated = updated_spec(build_crd(load("old"))["spec"], crd)
    assert spec_schema(updated, 0) == spec_schema(updated, 1) == spec_schema(crd)


RULED = obj(
    most=was("max", NUMBER, default=3),
    least=was("min", NUMBER),
    pool=was("db", obj(size=was("count", NUMBER), name=TEXT), default={"name": "a"}),
    other=obj(most=NUMBER),
)


@pytest.mark.parametrize(
    "rule",
    [
        "self.least <= self.most",
        "!has(self.least) || has( self.most ) && self.most > 2",
        "has(self.pool.size) ? self.pool.size < self.most : self.pool.name.startsWith('a')",
        "self.other.most == 1 && 'self.most'.size() == 9",
    ],
)
def test_a_rewritten_rule_says_of_any_spelling_what_the_engine_does(rule):
    choices = [
        [{}, {"most": 1}, {"max": 1}, {"max": 9, "most": 1}],
        [{}, {"least": 2}, {"min": 2}],
        [{}, {"db": {"count": 2}}, {"pool": {"count": 5}}, {"db": {"name": "b"}}],
    ]
    for parts in itertools.product(*choices):
        spec = {"other": {"most": 1}} | {key: value for part in parts for key, value in part.items()}
        expected = cel.value_of(rule, with_defaults(with_new_names(spec, RULED), RULED))
        assert cel.value_of(for_both_names(rule, RULED), spec) == expected, spec


def test_what_the_server_cannot_check_for_both_names_is_left_to_the_engine():
    schema = obj(items={"type": "array", "items": obj(b=was("a"))}, d=was("c"), e=TEXT)
    schema |= {
        RULES: [{"rule": "self.items.all(x, x.b != '')"}],
        "oneOf": [{"required": [key]} for key in "de"],
    }
    pack = make_pack(schema=schema)
    assert not spec_schema(build_crd(pack)["spec"]).keys() & {RULES, "oneOf"}
    assert admit(sample({"items": [{"a": "x"}], "c": "x"}), pack)[0]
    assert not admit(sample({"items": [{"a": ""}], "c": "x"}), pack)[0]
    assert not admit(sample({"items": [], "c": "x", "e": "x"}), pack)[0]


KEYED = {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["b"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resource": {"olderVersions": ["v1"]}}, "has the current version"),
        ({"schema": obj(a=TEXT, b=was("a"))}, "a is still a field"),
        ({"schema": obj(b=was("patches"))}, "patches is still a field"),
        ({"schema": obj(b=was("a"), c=was("a"))}, "c is also renamed from a"),
        ({"schema": obj(b=was("x.a"))}, "a field cannot move"),
        ({"schema": obj(b={"type": "array", "items": was("a")})}, "only for a named field of the spec"),
        ({"statusSchema": obj(b=was("a"))}, "only for a named field of the spec"),
        ({"schema": obj(c=KEYED | {"items": obj(b=was("a"))})}, "key cannot be renamed"),
        ({"schema": obj(c=obj(b=was("a")) | {"default": {"b": "x"}})}, "give that field its own default"),
        ({"schema": obj(b=was("a")) | {RULES: [{"rule": "self.?b == oldSelf.?b"}]}}, "cannot be rewritten"),
        ({"schema": obj(b=was("a")), "windows": {"w": {"from": "spec.a"}}}, "spec.a: it is now called b"),
    ],
)
def test_mistakes_in_a_rename_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_pack(**options)


def test_reads_and_windows_follow_a_renamed_field(tmp_path):
    options = {
        "schema": obj(source=was("from"), night=was("sleep", obj(start=TEXT, duration=was("for")))),
        "reads": {"source": {"apiVersion": "v1", "kind": "ConfigMap", "nameFrom": "spec.source"}},
        "windows": {"night": {"from": "spec.night"}},
    }
    template = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n"
        'data: {seen: "{{ reads.source.data.key }} {{ windows.night }}"}'
    )
    source = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": {"key": "value"}}
    stdin = json.dumps(source) + json.dumps(
        sample({"from": "s", "sleep": {"start": "0 0 * * *", "for": "2h"}})
    )
    pack = write_pack(tmp_path, template, **options)
    assert (
        "seen: value true"
        in cli("render", "-", "--packs", pack, "--at=2030-01-01T01:00Z", stdin=stdin).stdout
    )
    (reference,) = name_references([make_pack(**options)])["nameReference"]
    assert [item["path"] for item in reference["fieldSpecs"]] == ["spec/source", "spec/from"]


def test_a_nested_resource_may_be_rendered_in_an_older_version(tmp_path):
    write_files(tmp_path / "site", site_pack("both"))
    write_pack(tmp_path / "parent", owns=[f"{GROUP}/v1alpha1/Site"])
    stdin = json.dumps(sample({"objects": [site(OLD_SPEC)]}))
    result = cli("render", "-", "--recursive", "--packs", tmp_path, stdin=stdin)
    assert "page: mine\n  was: mine\n  host: pg\n" in result.stdout
    assert "is now called content: change the template" in result.stderr


def test_lint_test_and_schema_take_old_spellings(tmp_path):
    write_files(tmp_path, site_pack("both") | {"examples/old.yaml": json.dumps(site(OLD_SPEC))})
    for command in (["lint"], ["test", "--update"]):
        result = cli(*command, tmp_path)
        assert (result.exit_code, "spec.page: is now called content" in result.stderr) == (0, True)
    schema = json.loads(cli("schema", "site", "--packs", tmp_path).stdout)["properties"]
    assert schema["apiVersion"]["enum"] == [f"{GROUP}/v1", f"{GROUP}/v1alpha1"]
    assert schema["spec"]["properties"]["page"]["description"].startswith(
        "Deprecated: it is now called content"
    )


def test_a_preview_shows_a_rename_as_no_change_and_its_end_as_breaking(repo):
    def stage(name, manifest):
        repo.write(
            {f"pack/{file}": text for file, text in site_pack(name).items()} | {"apps/one.json": manifest}
        )
        preview = repo.preview()
        repo.commit()
        return preview.changes, "\n".join(preview.consequences)

    repo.commit(
        {f"pack/{file}": text for file, text in site_pack("old").items()} | {"apps/one.json": site(OLD_SPEC)}
    )
    changes, said = stage("both", site(NEW_SPEC, version="v1"))
    assert (changes, "breaking" in said) == ([], False)
    assert "spec.db.server is renamed to host" in said
    changes, said = stage("new", site(NEW_SPEC, version="v1"))
    assert changes == []
    assert "v1alpha1 is no longer served" in said
    assert "the old name spec.page no longer works" in said


def test_a_preview_refuses_a_change_of_a_fixed_field_across_its_rename(repo):
    repo.commit(
        {f"pack/{file}": text for file, text in site_pack("old").items()} | {"apps/one.json": site(OLD_SPEC)}
    )
    changed = site(NEW_SPEC | {"storageClass": "slow"}, version="v1")
    repo.write(
        {f"pack/{file}": text for file, text in site_pack("both").items()} | {"apps/one.json": changed}
    )
    assert any("spec.storageClass: is fixed" in item for item in repo.preview().consequences)
