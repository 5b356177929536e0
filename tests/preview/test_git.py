import json
import re
import shutil
import subprocess
import sys

import pytest

from scripts import example_preview
from tests.support.packs import ROOT, cli, sample, write_pack
from tests.support.repo import Preview, Repo

TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\ndata: {text: {{ spec.text }}}\n"


def resource(name="one", text="old"):
    return sample({"text": text}, name)


@pytest.fixture
def repo(repo):
    repo.write_pack(TEMPLATE)
    repo.commit({"apps/one.json": resource(), "apps/two.json": resource("two")})
    return repo


def test_no_change_exits_with_zero(repo):
    result = repo.diff()
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("No object changes in 2 resources, against main at ")


def test_added_deleted_and_edited_files_and_nothing_is_touched(repo):
    repo.write({"apps/one.json": resource(text="staged")})
    repo.git("add", "apps/one.json")
    repo.write({"apps/one.json": resource(text="new"), "apps/three.json": resource("three")})
    (repo.folder / "apps/two.json").unlink()
    (repo.folder / "apps").rename(repo.folder / "moved")

    def everything():
        return {
            file: (file.read_bytes(), file.stat().st_mtime_ns)
            for file in repo.folder.rglob("*")
            if file.is_file() and "objects" not in file.parts
        }

    before = everything()
    preview = repo.preview("moved")
    assert everything() == before
    assert (preview.exit_code, preview.changes) == (
        1,
        ["update ConfigMap/one", "create ConfigMap/three", "delete ConfigMap/two"],
    )
    assert preview.records[0]["patch"] == [{"op": "replace", "path": "/data/text", "value": "new"}]


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ("apps/one.json", "apps/deep/uno.yaml", ["apps"]),
        ("apps/one.json", "apps/uno.json", ["apps/uno.json"]),
        ("apps/one.json", "apps/uno.json", ["apps/one.json", "apps/uno.json"]),
        ("apps", "clusters/prod", ["clusters/prod"]),
        ("pack", "packs/sample", ["apps"]),
    ],
)
def test_moving_files_is_no_change(repo, old, new, paths):
    (repo.folder / new).parent.mkdir(exist_ok=True)
    (repo.folder / old).rename(repo.folder / new)
    preview = Preview(
        cli(
            "diff",
            "--base=main",
            "--format=json",
            "--packs",
            "packs/sample" if old == "pack" else "pack",
            *paths,
        )
    )
    assert (preview.exit_code, preview.changes, preview.consequences) == (0, [], [])


def test_a_deleted_path_is_previewed_and_a_misspelt_one_is_an_error(repo):
    shutil.rmtree(repo.folder / "apps")
    assert repo.preview().changes == ["delete ConfigMap/one", "delete ConfigMap/two"]
    assert repo.diff("aps").stderr == "error: aps: is neither in the work tree nor in the base\n"


def test_it_compares_with_the_merge_base(repo):
    repo.git("branch", "feature")
    repo.commit({"apps/two.json": resource("two", "landed meanwhile")})
    repo.git("switch", "feature")
    repo.commit({"apps/one.json": resource(text="new")})
    assert repo.preview().changes == ["update ConfigMap/one"]


def test_each_side_has_its_own_packs_and_values_also_from_a_subfolder(repo, monkeypatch):
    repo.write_pack(TEMPLATE.replace("}}}\n", "}}, labels: {domain: {{ cluster.domain }}}}\n", 1))
    repo.commit({"values.yaml": "domain: old.test"})
    repo.write({"values.yaml": "domain: new.test"})
    monkeypatch.chdir(repo.folder / "apps")
    preview = Preview(
        cli("diff", ".", "--base=main", "--packs=../pack", "--values=../values.yaml", "--format=json")
    )
    assert preview.fields == ["metadata.labels.domain"] * 2


def test_a_template_change_lists_every_resource_and_shows_the_change_once(repo):
    repo.commit({f"apps/{number}.json": resource(f"app-{number}") for number in range(210)})
    repo.write_pack(TEMPLATE.replace("\ndata: {", "\ndata: {url: 'http://{{ name }}.{{ namespace }}', "))
    for format_ in ("text", "markdown"):
        text = repo.diff(format_=format_).stdout
        assert "the same in 212 resources" in text
        assert text.count("@@ data.url @@") == 1
        assert all(f"default/app-{number}" in text for number in range(210))


def test_changes_that_differ_are_not_merged(repo):
    repo.write({"apps/one.json": resource(text="a"), "apps/two.json": resource("two", "b")})
    assert "the same in" not in repo.diff().stdout


@pytest.mark.parametrize(
    "broken", [{"apps/one.json": "{"}, {"pack/main.yaml.j2": "{% if %}"}, {"pack/main.yaml.j2": "{{ nope }}"}]
)
def test_a_base_that_does_not_render_does_not_stop_the_fix(repo, broken):
    repo.commit(broken)
    repo.git("restore", "--source=HEAD~", ".")
    preview = repo.preview()
    assert (preview.exit_code, preview.changes[0]) == (1, "create ConfigMap/one")
    assert any(
        item.startswith("note: the base does not render") and next(iter(broken)) in item
        for item in preview.consequences
    )


@pytest.mark.parametrize(
    "broken", [{"apps/one.json": "{"}, {"apps/one.json": sample()}, {"pack/pack.yaml": "a: b: c"}]
)
def test_an_error_is_in_the_report_and_never_looks_like_a_deletion(repo, broken):
    repo.write(broken)
    preview = repo.preview()
    assert (preview.exit_code, preview.changes) == (2, [])
    assert repo.diff(format_="markdown").stdout.startswith("### Incomplete, because of errors.")


def test_a_shallow_clone_is_told_what_to_fetch(repo, tmp_path, monkeypatch):
    repo.git("switch", "--create", "feature")
    repo.commit({"apps/one.json": resource(text="new")})
    repo.git("clone", "--depth=1", repo.folder.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    error = cli("diff", "apps", "--packs=pack", "--base=origin/main").stderr
    command = error.partition("or run ")[2].partition(" (")[0]
    assert command == "git fetch --unshallow origin main:refs/remotes/origin/main"

    subprocess.run(command.replace("--unshallow", "--depth=1").split(), check=True)
    assert (
        "the clone is shallow, so run git fetch --unshallow"
        in cli("diff", "apps", "--packs=pack", "--base=origin/main").stderr
    )
    subprocess.run(command.split(), check=True)
    assert cli("diff", "apps", "--packs=pack", "--base=origin/main").exit_code == 1


def test_packs_in_a_submodule_are_taken_at_the_bases_commit(repo, tmp_path):
    shutil.move(repo.folder / "pack", tmp_path / "upstream")
    upstream = Repo(tmp_path / "upstream")
    upstream.commit()
    repo.commit()
    repo.git("submodule", "add", upstream.folder, "pack")
    repo.commit()
    upstream.commit({"main.yaml.j2": TEMPLATE + "immutable: false\n"})
    repo.git("submodule", "update", "--remote")
    assert repo.preview().fields == ["immutable"] * 2


def test_base_packs_previews_an_upgrade_with_or_without_git(repo, tmp_path):
    old = write_pack(tmp_path / "old", TEMPLATE.replace("text:", "txt:"))
    for more in ([], ["--base=main"]):
        preview = Preview(cli("diff", "apps", "--packs=pack", "--base-packs", old, "--format=json", *more))
        assert preview.fields == ["data.txt", "data.text"] * 2


@pytest.mark.slow
def test_the_example_repository_keeps_its_overlays_apart(repo, clients):
    shutil.copytree(ROOT / "examples/gitops", repo.folder, dirs_exist_ok=True)
    repo.commit()
    with (repo.folder / "prod/etcd.yaml").open("a") as file:
        file.write("  etcdOptions: [--log-level=warn]\n")
    preview = Preview(cli("diff", "dev", "prod", "--base=main", "--format=json"))
    assert [(item["path"], item["namespace"], item["name"]) for item in preview.records] == [
        ("prod", "shop", "carts")
    ]
    assert preview.fields == ["spec.template.spec.containers[name=etcd].args"]
    assert '"replicas": 3' in cli("render", "prod/kustomization.yaml", "-o", "json").stdout
    assert Preview(cli("diff", ".", "--base=main", "--format=json")).records == preview.records

    repo.write({"dev/kustomization.yaml": "resources: [nothing]"})
    assert "dev: kustomize failed with status 1" in cli("diff", "dev", "--base=main").stderr


@pytest.mark.slow
def test_a_build_command_runs_on_both_sides(repo, clients):
    chart = {
        "chart/Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0",
        "chart/templates/a.yaml": json.dumps(resource(text="{{ .Values.text }}")),
    }
    repo.commit(chart | {"my env; true/values.yaml": "text: old"})
    repo.write({"my env; true/values.yaml": "text: new"})
    preview = repo.preview("my env; true", "--build", "helm template chart --values {}/values.yaml")
    assert preview.records[0]["fields"] == [
        {"edit": "replace", "path": "data.text", "before": "old", "after": "new", "managers": []}
    ]


@pytest.mark.slow
def test_the_manual_shows_the_real_preview():
    shown = example_preview.preview()
    assert shown in (ROOT / "docs/previews.md").read_text()
    assert "Refused" in shown


def test_the_readmes_pack_gives_the_preview_that_it_shows(repo):
    readme = (ROOT / "README.md").read_text()
    files = dict(re.findall(r"(?s)# (db/\S+|shop.yaml)\n(.*?\n)(?=\n|```)", readme))
    repo.commit(files)
    repo.write({"shop.yaml": files["shop.yaml"].replace("db:1", "db:2")})
    command, shown = re.search(r"(?s)`reconciler (diff shop.*?)`.*?```\n(.*?)```", readme).groups()
    assert f"\n\n{shown}\n" in cli(*command.split()).stdout


def test_outside_a_repository_it_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.yaml").touch()
    result = cli("diff", "empty.yaml", "--base=main")
    assert result.exit_code == 2
    assert "empty.yaml: --base needs the files in a git repository" in result.output


def test_it_loads_no_network_library(repo):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "reconciler",
        "diff",
        "apps",
        "--packs=pack",
        "--base=main",
    ]
    result = subprocess.run(command, text=True, capture_output=True, check=True)
    assert not {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()} & {
        "aiohttp",
        "kubernetes",
    }
