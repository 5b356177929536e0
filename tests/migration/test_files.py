import codecs
import json
import re
from pathlib import Path

import pytest

from tests.support.packs import cli
from tests.support.sites import NEW_SPEC, OLD_SPEC, site, write_site_pack

# Each <old|new> is all that may change.
FILE = """\
# page: a comment, and an é
---
apiVersion: v1
kind: ConfigMap
metadata: {name: page}
data:
    page:   'kept'
---
apiVersion: "tests.example.com/<v1alpha1|v1>"   # why
kind: Site
metadata: {name: one}
spec:
    # above
    '<page|content>':    >-
        a long page: 😀
    <db|database>: {"<server|host>": "😀", }

    ports:
    -   name: port
        <port|number>: 0x50
    routes:
        page: &route {<to|target>: to}
        other: *route
        404: {<<: *route}
    steps: [{<run|command>: é😀}, {<run|command>: http://x:1}]
...
---
kind: List
apiVersion: v1
items:
  - {apiVersion: tests.example.com/v1, kind: Site, metadata: {name: two}, spec: {<page|content>: ~}}"""
HEAD = "apiVersion: tests.example.com/v1alpha1\nkind: Site\nmetadata: {name: one}\n"


def sides(text):
    return [re.sub(r"<(\w+)\|(\w+)>", side, text) for side in (r"\1", r"\2")]


@pytest.fixture
def migrate(tmp_path, monkeypatch):
    pack = write_site_pack(tmp_path / "pack", "both")
    (tmp_path / "apps").mkdir()
    monkeypatch.chdir(tmp_path / "apps")
    return lambda *arguments: cli("migrate", "--packs", pack, *arguments or ["."])


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n---", "\r\n\ufeff---").encode(),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
)
def test_only_versions_and_keys_change(migrate, save):
    before, after = map(save, sides(FILE))
    file = Path("sites.yaml")
    file.write_bytes(before)
    file.chmod(0o640)
    result = migrate("--dry-run", ".")
    assert (result.exit_code, file.read_bytes()) == (1, before)
    assert "sites.yaml:14: spec.page: page -> content\n" in result.stdout
    assert migrate().exit_code == 0
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o640)
    assert (migrate("--dry-run", ".").exit_code, list(Path().iterdir())) == (0, [file])


@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_stays_json_and_a_link_stays_a_link(migrate, indent):
    before, after = site(OLD_SPEC | {"class": "😀"}), site(NEW_SPEC | {"storageClass": "😀"}, version="v1")
    Path("../one.json").write_text(json.dumps(before, indent=indent) * 2)
    Path("link.json").symlink_to("../one.json")
    assert migrate().exit_code == 0
    assert Path("link.json").is_symlink()
    assert Path("../one.json").read_text() == json.dumps(after, indent=indent) * 2


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("spec: {page: a}\n---\n{broken", "bad.yaml:7: not valid YAML"),
        ("spec: {page: a, content: b}", "bad.yaml:4: spec.page: has no effect"),
        ("spec: &shared {page: a}\nstatus: *shared", "an alias shares what would change"),
        ('spec: {"p\\x61ge": a}', "spec.page: is written with escapes"),
        ("spec: {page: a}\nsops: {mac: x}", "edit it with sops"),
    ],
)
def test_a_file_that_cannot_be_migrated_is_left_whole_and_the_others_go_on(migrate, rest, message):
    Path("bad.yaml").write_text(HEAD + rest)
    Path("good.yaml").write_text(HEAD)
    Path("template.yaml").write_text("{{- if .Values.other }}")
    result = migrate()
    assert (result.exit_code, result.stderr.count("error:")) == (2, 1)
    assert message in result.stderr
    assert Path("bad.yaml").read_text() == HEAD + rest
    assert Path("good.yaml").read_text() == HEAD.replace("v1alpha1", "v1")


def test_a_failed_write_leaves_the_file_and_nothing_else(migrate, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("one.yaml").write_text(HEAD)
    monkeypatch.setattr("os.fsync", full)
    assert "one.yaml: cannot be written: No space left" in migrate().stderr
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"one.yaml": HEAD}


def test_patches_that_it_cannot_follow_are_named(migrate):
    Path("kustomization.yaml").write_text("patches: [{target: {kind: Site}, path: patch.yaml}]")
    Path("patch.yaml").write_text(HEAD + "spec: {page: a}")
    Path("flux.yaml").write_text(json.dumps({"apiVersion": "a.io/v1", "kind": "Other", "patch": HEAD}))
    result = migrate()
    assert "kustomization.yaml: names Site" in result.stderr
    assert "flux.yaml:1: names Site (tests.example.com/v1alpha1) inside another object" in result.stderr
    assert Path("patch.yaml").read_text().endswith("{content: a}")


def test_patches_that_would_lose_their_effect_are_named(migrate):
    files = {
        "ops.yaml": "- {op: add, path: /spec/size, value: 1}\n- {op: add, path: /spec/page, value: a}\n",
        "ops.json": json.dumps([{"op": "remove", "path": "/spec/steps/0/run"}]),
        "flux.yaml": "kind: Other\npatches:\n- target:\n    kind: Site\n    version: v1alpha1\n",
        "fine.yaml": "- {path: /spec/content}\n- {path: /spec/routes/page}\n- {kind: A, version: v1alpha1}\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    assert sorted(re.findall("warning: (.*) by hand", migrate().stderr)) == [
        "flux.yaml:5: if this selects a Site, change v1alpha1 to v1",
        "ops.json:1: if this patches a Site, change run to command",
        "ops.yaml:2: if this patches a Site, change page to content",
    ]
    assert {name: Path(name).read_text() for name in files} == files
