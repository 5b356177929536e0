"""Flags that are given more than once."""

import json

import pytest

from tests.support.packs import cli, sample, write_files, write_pack

SHOWS_SETTINGS = (
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one}\ndata: {all: {{ cluster | tojson }}}\n"
)


@pytest.fixture
def render(tmp_path):
    def run(*flags, **values):
        write_files(tmp_path, {name: json.dumps(content) for name, content in values.items()})
        files = [f"--values={tmp_path / name}" for name in values]
        pack = write_pack(tmp_path / "pack", SHOWS_SETTINGS)
        return cli("render", "-", "-ojson", "--packs", pack, *files, *flags, stdin=json.dumps(sample()))

    return run


def test_values_files_merge_in_order(render):
    first = {
        "domain": "first.test",
        "imageMirror": "a.test",
        "own": {"list": [1, 2], "map": {"a": 1, "b": 1}},
    }
    result = render(first=first, second={"imageMirror": None, "own": {"list": [3], "map": {"b": 2}}})
    assert json.loads(json.loads(result.stdout)["items"][0]["data"]["all"]) == {
        "domain": "first.test",
        "own": {"list": [3], "map": {"a": 1, "b": 2}},
        "images": {},
        "assignsUsers": False,
    }


def test_an_error_names_the_values_file_that_holds_it(render, tmp_path):
    result = render(first={"images": {"busybox": 1}}, second={"images": {"rclone": "other"}})
    assert result.exit_code == 2
    assert f"{tmp_path}/first:1: images.busybox: must be" in result.stderr


def test_each_side_of_a_diff_merges_its_own_values_files(repo):
    repo.write_pack(SHOWS_SETTINGS)
    repo.commit({"apps/one.json": sample(), "first": {"domain": "old.test"}, "second": {"zone": "a"}})
    repo.write({"first": {"domain": "new.test"}, "third": {}})
    assert repo.preview("apps", "--values=first", "--values=second", "--values=third").fields == ["data.all"]


def test_a_repeated_flag_that_takes_one_value_warns(render):
    result = render("-n", "first", "--namespace=last")
    assert json.loads(result.stdout)["items"][0]["metadata"]["namespace"] == "last"
    assert "--namespace is given 2 times, and only the last counts" in result.stderr
    assert "--selector is given 2 times" in cli("run", "-l", "a=b", "-l", "c=d").stderr
    assert render("-n", "same", "-n", "same").stderr == ""
