import shutil

import pytest

from tests.support.gitops import application, flux, kustomization
from tests.support.packs import cli, sample
from tests.support.repo import Preview

TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data: {text: {{ spec.text }}, domain: {{ cluster.domain }}}
"""
DEV = {"name": "dev", "path": ["common", "dev"], "context": "dev"}
PROD = {"name": "prod", "path": ["common", "prod"], "values": "prod.yaml", "context": "prod"}
FILE = "--environments=all.yaml"


def resource(name, text="old", **metadata):
    return sample({"text": text}, name, **metadata)


@pytest.fixture
def repo(repo):
    repo.write_pack(TEMPLATE)
    files = {f"{folder}/{name}.json": resource(name) for folder, name in [("common", "web"), ("dev", "toy")]}
    repo.commit(
        files | {"prod/db.json": resource("db"), "prod.yaml": {"domain": "a.test"}, "all.yaml": [DEV, PROD]}
    )
    return repo


def found(preview):
    """The exit status, and each change and consequence after the name of its environment."""
    changes = [
        f"{environment['name']}: {change['action']} {change['name']}"
        for environment in preview.report["environments"]
        for resource in environment["resources"]
        for change in resource["changes"]
    ]
    said = [f"{item.get('environment')}: {item['message']}" for item in preview.report["consequences"]]
    return preview.exit_code, changes, said


def test_a_change_that_environments_share_is_shown_once(repo):
    repo.write({"common/web.json": resource("web", "new"), "dev/toy.json": resource("toy", "other")})
    assert repo.diff(FILE).stdout.partition("\n")[2] == (
        "\ndev   2 to update in 2 of 2 resources\n"
        "prod  1 to update in 1 of 2 resources\n"
        "\n== dev, prod\n"
        "\nupdate ConfigMap/web of Sample default/web\n  @@ data.text @@\n  - old\n  + new\n"
        "\n== dev\n"
        "\nupdate ConfigMap/toy of Sample default/toy\n  @@ data.text @@\n  - old\n  + other\n"
    )
    markdown = repo.diff(FILE, format_="markdown").stdout
    assert (markdown.count("+ new"), markdown.count("#### `dev`, `prod`\n")) == (1, 1)
    assert "| `prod` | 1 of 2 | 0 | 1 | 0 | 0 |" in markdown
    preview = repo.preview(FILE)
    assert found(preview) == (1, ["dev: update toy", "dev: update web", "prod: update web"], [])
    assert preview.report["environments"][1] | {"resources": []} == {
        "path": "common",
        "name": "prod",
        "paths": ["common", "prod"],
        "context": None,
        "previewed": True,
        "resources": [],
    }


def test_what_is_shared_by_different_resources_says_which_is_where(repo):
    repo.write({"dev/toy.json": None, "prod/db.json": None, "dev/.keep": "", "prod/.keep": ""})
    text = repo.diff(FILE).stdout
    assert "the same in 2 resources: default/toy in dev; default/db in prod\n" in text
    assert "will be deleted [dev: Sample default/toy; prod: Sample default/db]\n" in text
    assert "in `dev`: `default/toy`; `prod`: `default/db`\n" in repo.diff(FILE, format_="markdown").stdout


def test_each_side_has_its_own_values_over_the_shared_ones(repo):
    repo.commit({"shared.yaml": {"domain": "shared.test"}})
    repo.write({"shared.yaml": {"domain": "new.test"}, "more.yaml": {"domain": "b.test"}})
    repo.write({"all.yaml": [DEV, PROD | {"values": ["prod.yaml", "more.yaml"]}]})
    report = repo.preview(FILE, "--values=shared.yaml", "-n", "shop").report
    changes = [environment["resources"][0]["changes"][0] for environment in report["environments"]]
    assert [
        (item["namespace"], item["before"]["data"]["domain"], item["after"]["data"]["domain"])
        for item in changes
    ] == [
        ("shop", "shared.test", "new.test"),
        ("shop", "a.test", "b.test"),
    ]


def test_values_that_git_ignores_are_the_same_on_both_sides(repo):
    repo.commit({".gitignore": "local.yaml", "local.yaml": {"domain": "b.test"}})
    repo.commit({"all.yaml": [DEV | {"values": "local.yaml"}]})
    assert found(repo.preview(FILE)) == (0, [], [])


def test_moving_a_resource_a_folder_or_the_file_itself_is_no_change(repo):
    repo.write({"common/web.json": None, "dev/web.json": resource("web"), "prod/web.json": resource("web")})
    (repo.folder / "prod").rename(repo.folder / "live")
    entries = [DEV | {"path": "../dev"}, PROD | {"path": "../live", "values": "../prod.yaml"}]
    repo.write({"all.yaml": None, "ci/all.yaml": entries})
    assert found(repo.preview("--environments=ci/all.yaml")) == (0, [], [])


def test_it_runs_from_another_folder_and_builds_each_path(repo, monkeypatch):
    repo.write({"prod/db.json": resource("db", "new")})
    monkeypatch.chdir(repo.folder / "dev")
    flags = ["--base=main", "--packs=../pack", "--format=json", "--build=cat {}/*.json"]
    assert found(Preview(cli("diff", "--environments=../all.yaml", *flags))) == (1, ["prod: update db"], [])


@pytest.mark.parametrize(
    ("entries", "status", "changes", "words"),
    [
        ([DEV, PROD | {"name": "eu"}], 0, [], 'eu: the environment was called "prod"'),
        ([DEV, PROD | {"context": "eu"}], 0, [], 'prod: its context changes from "prod" to "eu"'),
        ([DEV], 0, [], "prod: the environment has left the list, which deletes"),
        (
            [DEV, PROD, PROD | {"name": "eu", "context": "eu"}],
            1,
            ["eu: create db", "eu: create web"],
            "eu: the environment is new",
        ),
        (
            [DEV | {"path": ["common", "prod"]}, PROD],
            1,
            ["dev: create db", "dev: delete toy"],
            "dev: the resource is removed",
        ),
        (
            [DEV | {"name": "test", "path": "common"}, PROD],
            1,
            ["test: delete toy"],
            'test: the environment was called "dev"',
        ),
        (
            [PROD, {"name": "team", "path": "prod", "context": "dev"}],
            1,
            ["team: create db"],
            "dev: the environment has left the list, which deletes",
        ),
    ],
    ids=[
        "renamed",
        "new context",
        "unlisted",
        "added",
        "new path",
        "renamed and cut",
        "another in its cluster",
    ],
)
def test_the_list_changes(repo, entries, status, changes, words):
    repo.write({"all.yaml": entries})
    *outcome, said = found(repo.preview(FILE))
    assert outcome == [status, changes]
    assert any(line.startswith(words) for line in said), said


def test_an_environment_that_goes_with_its_files_shows_what_is_deleted(repo):
    shutil.rmtree(repo.folder / "prod")
    (repo.folder / "common").rename(repo.folder / "shared")
    repo.write({"prod.yaml": None, "all.yaml": [DEV | {"path": ["shared", "dev"]}]})
    assert found(repo.preview(FILE))[:2] == (1, ["prod: delete db"])


@pytest.mark.parametrize("before", [None, "not a list"])
def test_without_a_list_in_the_base_the_files_are_compared_with_their_past(repo, before):
    repo.commit({"all.yaml": before})
    repo.write({"all.yaml": [DEV, PROD], "prod.yaml": {"domain": "b.test"}})
    status, changes, said = found(repo.preview(FILE))
    assert (status, changes) == (1, ["prod: update db", "prod: update web"])
    assert ["the base's environments do not load" in line for line in said] == [True] * bool(before)


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"all.yaml": [DEV, PROD | {"path": "prd"}]}, "path: prd does not exist"),
        ({"all.yaml": [DEV, PROD | {"path": "p" * 300}]}, "does not exist"),
        ({"prod.yaml": None}, "values: prod.yaml does not exist"),
        ({"prod.yaml": {"domain": 1}}, "prod.yaml:2: domain: must be a string"),
        (
            {"../out.yaml": {}, "all.yaml": [DEV, PROD | {"values": "../out.yaml"}]},
            "outside the git repository",
        ),
    ],
    ids=["path", "long path", "values", "bad values", "outside"],
)
def test_an_environment_that_cannot_be_read_is_an_error_of_its_own_and_no_deletion(repo, files, error):
    repo.write(files | {"common/web.json": resource("web", "new")})
    preview = repo.preview(FILE)
    status, changes, (said,) = found(preview)
    assert (status, changes) == (2, ["dev: update web"])
    assert said.startswith("prod: ")
    assert error in said
    assert [item["previewed"] for item in preview.report["environments"]] == [True, False]
    result = repo.diff(FILE)
    assert "\nprod  Not previewed\n" in result.stdout
    assert result.stderr == f"error: {said}\n"


def test_a_broken_file_in_a_shared_path_is_reported_once_and_deletes_nothing(repo):
    repo.write({"common/web.json": "{"})
    result = repo.diff(FILE)
    assert (result.exit_code, result.stdout.count("Error:"), result.stdout.count("delete")) == (2, 1, 0)
    assert result.stderr.startswith("error: dev, prod: common/web.json:")


def test_other_packs_are_compared_with_each_environments_values(repo):
    shutil.copytree(repo.folder / "pack", repo.folder / "old")
    repo.write_pack(TEMPLATE.replace("cluster.domain", "'cluster.local'"))
    preview = Preview(cli("diff", FILE, "--packs=pack", "--base-packs=old", "--format=json"))
    assert found(preview) == (1, ["prod: update db", "prod: update web"], [])


def test_a_secret_that_is_made_of_values_stays_hidden(repo):
    secret = (
        "apiVersion: v1\nkind: Secret\nmetadata: {name: {{ name }}}\nstringData: {key: {{ cluster.domain }}}"
    )
    repo.write_pack(secret, owns=["v1/Secret"])
    repo.commit({"prod.yaml": {"domain": "swordfish-1"}})
    repo.write({"prod.yaml": {"domain": "swordfish-2"}})
    for format_ in ("text", "markdown", "json"):
        output = repo.diff(FILE, format_=format_).output
        assert "(hidden, changed)" in output
        assert "swordfish" not in output


def test_a_cluster_folder_is_followed_to_what_flux_deploys(repo, clients):
    clusters = {
        f"clusters/{name}/apps.yaml": flux("./apps", postBuild={"substitute": {"STAGE": name}})
        for name in ("dev", "prod")
    }
    listing = [{"name": name, "path": f"clusters/{name}"} for name in ("dev", "prod")]
    repo.commit(clusters | {"all.yaml": listing, "apps/web.yaml": resource("web", "${STAGE}")})
    repo.write({"clusters/prod/apps.yaml": flux("./apps", postBuild={"substitute": {"STAGE": "live"}})})
    assert found(repo.preview(FILE)) == (1, ["prod: update web"], [])


def test_what_can_no_longer_be_read_is_not_shown_as_deleted(repo, clients):
    listing = [{"name": "dev", "path": "cluster"}]
    repo.commit({"all.yaml": listing, "cluster/apps.yaml": flux("./apps"), "apps/web.yaml": resource("web")})
    repo.write({"apps/kustomization.yaml": {"resources": ["https://git.example.test/team/base"]}})
    exit_code, changes, said = found(repo.preview(FILE))
    assert (exit_code, changes) == (0, [])
    assert "dev: whether Sample default/web is removed is unknown, as not all could be read" in said

    shutil.rmtree(repo.folder / "apps")
    repo.write({"apps/other.yaml": resource("other")})
    assert found(repo.preview(FILE))[1] == ["dev: create other", "dev: delete web"]


def test_the_clusters_of_a_hub_are_kept_apart(repo):
    hub = {f"hub/{name}.yaml": application("common", name, {"name": name}) for name in ("eu", "us")}
    repo.commit(hub | {"all.yaml": [{"name": "hub", "path": "hub"}]})
    repo.write({"hub/us.yaml": application("common", "us", {"name": "asia"})})
    assert found(repo.preview(FILE))[:2] == (
        1,
        ["hub (cluster asia): create web", "hub (cluster us): delete web"],
    )


def test_a_file_that_is_deployed_twice_does_not_hide_the_second_change(repo):
    def deployer(name, stage):
        return {f"hub/{name}.yaml": flux("./apps", name, postBuild={"substitute": {"STAGE": stage}})}

    files = {"all.yaml": [{"name": "hub", "path": "hub"}], "apps/web.yaml": resource("web", "${STAGE}")}
    repo.commit(files | deployer("a", "old") | deployer("b", "old"))
    assert found(repo.preview(FILE)) == (0, [], [])
    repo.write(deployer("b", "new"))
    exit_code, _, (said,) = found(repo.preview(FILE))
    assert (exit_code, "apps/web.yaml:1: is deployed twice with different values" in said) == (2, True)


def test_a_changed_resource_that_no_environment_reads_is_pointed_out(repo, clients):
    listing = [{"name": "dev", "path": "dev"}, {"name": "inner", "path": "dev/inner"}]
    files = {"dev/kustomization.yaml": kustomization("toy.json"), "dev/inner/db.json": resource("db")}
    repo.commit(files | {"all.yaml": listing})
    repo.write({"dev/unlisted.json": resource("other"), "dev/inner/db.json": resource("db", "new")})
    _, changes, (said,) = found(repo.preview(FILE))
    assert changes == ["inner: update db"]
    assert "dev/unlisted.json: has changed and names a resource, but is not read" in said


def test_a_base_that_loses_its_last_user_is_not_deployed(repo, clients):
    files = {"dev/base/kustomization.yaml": kustomization("db.json"), "dev/base/db.json": resource("db")}
    repo.commit(files | {"dev/all/kustomization.yaml": kustomization("../base")})
    repo.write({"dev/all/kustomization.yaml": kustomization(namespace="shop")})
    assert found(repo.preview(FILE))[1] == ["dev: delete db"]
