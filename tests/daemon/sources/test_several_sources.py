import json
import os
import shutil
import socket

import pytest

from tests.support.fleet import versioned_pack
from tests.support.loop import install_crds
from tests.support.network import fetch, free_port
from tests.support.packs import cli, sample, write_files, write_pack
from tests.support.repo import Repo
from tests.support.waiting import eventually

SOURCE = "template-reconciler.dev/source"


def resources(*names, folder=".", **spec):
    return {f"{folder}/{name}.yaml": json.dumps(sample(spec, name)) for name in names}


def pack(version):
    return {f"pack/{name}": text for name, text in versioned_pack(version).items()}


def stamps(kube):
    listed = (item["metadata"] for item in kube.list("Sample"))
    return {metadata["name"]: metadata.get("annotations", {}).get(SOURCE) for metadata in listed}


@pytest.fixture
def first(kube, fleet, tmp_path):
    install_crds(kube, fleet.write_pack("unused"))
    remote = Repo(tmp_path / "first")
    remote.commit(pack("good1") | resources("a1", "a2"))
    return remote


@pytest.fixture
def second(tmp_path):
    remote = Repo(tmp_path / "second")
    remote.commit(resources("b1", "b2"))
    return remote


@pytest.fixture
def follow(start_loop):
    def start(*remotes, flags=()):
        sources = [f"--git={remote.folder}" for remote in remotes]
        return start_loop(flags=[*sources, "--interval=200ms", "--prune", *flags], install=False)

    return start


def test_each_source_is_applied_and_pruned_by_itself(kube, first, second, follow, tmp_path):
    port = free_port()
    loop = follow(first, second, flags=[f"--listen=127.0.0.1:{port}"])
    for remote, name in ((first, "a2"), (second, "b2")):
        commit = remote.git("rev-parse", "HEAD")
        eventually(lambda: kube.get("Sample", name)["status"]["commit"] == commit)  # noqa: B023
        assert f'source_info{{commit="{commit}"}} 1' in fetch(port, "/metrics").text
        assert stamps(kube)[name] == str(remote.folder)

    first.commit({"a2.yaml": "{broken"})
    loop.wait_for_line(f"/a2 is not pruned: the source {first.folder} has errors")
    assert f"{first.folder}//a2.yaml:" in loop.log
    second.commit({"b2.yaml": None} | resources("b3"))
    eventually(lambda: list(stamps(kube)) == ["a1", "a2", "b1", "b3"])

    second.folder.rename(tmp_path / "away")
    loop.wait_for_line("git fetch failed")
    first.commit({"a2.yaml": None} | resources("a3"))
    eventually(lambda: list(stamps(kube)) == ["a1", "a3", "b1", "b3"])


def test_a_remote_that_hangs_does_not_hold_up_the_start(kube, first, follow):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        loop = follow(first, flags=[f"--git=git://127.0.0.1:{silent.getsockname()[1]}/silent"])
        eventually(lambda: list(stamps(kube)) == ["a1", "a2"])
        assert "git fetch" not in loop.log
        loop.stop()


def test_adding_and_removing_a_source_changes_no_object_and_deletes_nothing(
    kube, first, second, follow, tmp_path
):
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\n"
    template += "data: {version: good, seen: {{ resource.metadata.annotations | tojson }}}\n"
    first.commit({"pack/main.yaml.j2": template})
    assert follow(first, flags=["--once"]).wait() == 0
    assert stamps(kube) == {"a1": None, "a2": None}
    before = kube.get("ConfigMap", "a1")

    first.commit({"a2.yaml": None})
    loop = follow(first, flags=["--once", f"--git={tmp_path}/missing"])
    assert (loop.wait(), "/a2 is not pruned" in loop.log) == (2, True)
    assert follow(first, second, flags=["--once"]).wait() == 0
    assert stamps(kube) == {"a1": str(first.folder), "b1": str(second.folder), "b2": str(second.folder)}
    assert kube.get("ConfigMap", "a1") == before

    loop = follow(first, flags=["--once"])
    assert loop.wait() == 0
    assert f"/b1 is not pruned: it came from {second.folder}, which is no longer a source" in loop.log
    assert stamps(kube) == {"a1": None, "b1": str(second.folder), "b2": str(second.folder)}


def test_what_two_sources_define_is_an_error_and_stays_as_it_runs(kube, fleet, first, second, follow):
    loop = follow(first, second)
    fleet.wait_until_all_run("good1", 4)
    first.commit(resources("b1", text="other"))
    loop.wait_for_line(
        f"{first.folder}//b1.yaml:1: Sample {kube.namespace}/b1 is also defined at {second.folder}//"
    )
    assert kube.get("Sample", "b1")["spec"] == {}
    second.commit(pack("good2"))
    loop.wait_for_line(f"{second.folder}: pack defines Sample, and so does pack of {first.folder}")
    loop.wait_for_line("Sample keeps running from its last good revision")
    assert len(fleet.on("good1")) == 4


def test_a_resource_that_moves_to_a_slower_source_is_not_deleted(
    kube, first, start_loop, tmp_path, monkeypatch
):
    slow = tmp_path / "bin/git"
    script = f'case "$*" in *+slow:*) sleep 2;; esac\nexec {shutil.which("git")} "$@"'
    write_files(tmp_path, {"bin/git": f"#!/bin/sh\n{script}\n"})
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")
    first.git("symbolic-ref", "refs/heads/slow", "refs/heads/main")
    first.commit(resources("a", "moves", folder="one") | resources("b", folder="two"))
    sources = [
        f"--git={first.folder}",
        "--ref=main",
        "--path=one",
        f"--git={first.folder}",
        "--ref=slow",
        "--path=two",
    ]
    start_loop(first.folder / "pack", flags=[*sources, "--interval=200ms", "--prune"])
    uid = eventually(lambda: kube.uid("Sample", "moves"))
    first.git("mv", "one/moves.yaml", "two")
    first.commit()
    eventually(lambda: stamps(kube)["moves"] == f"{first.folder}//two")
    assert kube.uid("Sample", "moves") == uid


def test_a_resource_that_moves_to_a_source_where_it_is_invalid_is_not_deleted(kube, first, second, follow):
    loop = follow(first, second)
    eventually(lambda: len(stamps(kube)) == 4)
    second.commit({"a2.yaml": json.dumps(sample(name="a2", labels={"bad": "not a label"}))})
    first.commit({"a2.yaml": None})
    loop.wait_for_line(f"/a2 is not pruned: {second.folder}//a2.yaml has that name, but is not valid")


def test_two_refs_of_one_folder_are_told_apart(kube, first, follow):
    first.git("tag", "old")
    first.commit({"a1.yaml": None, "a2.yaml": None} | resources("a3"))
    assert follow(first, first, flags=["--ref=old", "--ref=main", "--once"]).wait() == 0
    assert [stamp.removeprefix(str(first.folder)) for stamp in stamps(kube).values()] == [
        "@old",
        "@old",
        "@main",
    ]


def test_several_folders_are_pruned_by_themselves(kube, start_loop, tmp_path):
    write_files(tmp_path, resources("a1", "a2", folder="one") | resources("b1", "b2", folder="two"))
    flags = [f"--resources={tmp_path}/one", f"--resources={tmp_path}/two", "--prune"]
    loop = start_loop(write_pack(tmp_path / "pack", versioned_pack("good")["main.yaml.j2"]), flags=flags)
    eventually(lambda: len(stamps(kube)) == 4)
    (tmp_path / "one/a2.yaml").write_text("")
    loop.wait_for_line("/a2 is not pruned")
    (tmp_path / "two/b2.yaml").unlink()
    eventually(lambda: list(stamps(kube)) == ["a1", "a2", "b1"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--git=a --path=x --path=y", "--path is given 2 times for 1 --git"),
        ("--git=a --git=b --git=c --ref=x --ref=y", "--ref is given 2 times for 3 --git"),
        ("--git=a --git-secret=. --git-secret=.", "--git-secret is given 2 times"),
        ("--git=a --resources=.", "give either --resources or --git"),
    ],
)
def test_flags_that_do_not_pair_up_are_a_usage_error(flags, expected):
    result = cli("run", *flags.split())
    assert (result.exit_code, expected in result.stderr) == (2, True)
