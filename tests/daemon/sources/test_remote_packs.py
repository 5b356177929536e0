"""The loop with `--packs` from a registry or from git."""

import json
import re
import shutil
import socket

import click
import pytest

from reconciler.cli.run import command
from reconciler.cli.run_flags import Flags
from tests.support.loop import install_crds
from tests.support.packs import cli, sample, write_files, write_pack
from tests.support.waiting import DEADLINE, eventually

TEMPLATE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ name }}}, data: {word: WORD}}\n"


def site(folder, kind, word, version="1.0.0"):
    return write_pack(folder, TEMPLATE.replace("WORD", word), kind=kind, version=version)


def word(kube):
    return kube.get("ConfigMap", "one")["data"]["word"]


def heals_to(kube):
    kube.delete("ConfigMap", "one")
    return eventually(lambda: word(kube))


def test_a_pack_is_pushed_pulled_by_digest_and_served_and_a_changed_blob_is_refused(
    kube, start_loop, registry, tmp_path
):
    pinned = registry.push(site(tmp_path / "pack", "Shipped", "genuine"))
    install_crds(kube, tmp_path / "pack")
    shutil.rmtree(tmp_path / "pack")
    kube.create(sample(kind="Shipped"))
    registry.change_blob(b"genuine", b"altered")
    loop = start_loop(pinned, install=False, flags=["--interval=1s"])
    loop.wait_for_line(f"{pinned}: its blob does not match the digest")
    assert "serving" not in loop.log
    assert kube.get("ConfigMap", "one") is None

    registry.change_blob(b"altered", b"genuine")
    kube.wait_for("Shipped", "one")
    assert (word(kube), kube.get("Shipped", "one")["status"]["packVersion"]) == ("genuine", "1.0.0")
    assert f"serving Shipped from {pinned}" in loop.log
    flags = [f"--kubeconfig={kube.cluster.environment()['KUBECONFIG']}", f"--namespace={kube.namespace}"]
    assert "ConfigMap/one" in cli("tree", "Shipped/one", f"--packs={pinned}", *flags).stdout
    newer = registry.push(site(tmp_path / "pack", "Shipped", "newer", "1.1.0"))
    preview = cli("diff", "-", "--live", f"--packs={newer}", *flags, stdin=json.dumps(sample(kind="Shipped")))
    assert (preview.exit_code, "newer" in preview.stdout) == (1, True)


def test_a_tag_is_followed_and_its_last_good_revision_outlasts_the_registry_and_a_restart(
    kube, start_loop, registry, tmp_path
):
    def start():
        return start_loop(f"{registry.site}:stable", install=False, flags=["--interval=1s"])

    registry.push(site(tmp_path / "pack", "Followed", "first"), "stable")
    install_crds(kube, tmp_path / "pack")
    loop = start()
    kube.create(sample(kind="Followed"))
    eventually(lambda: word(kube) == "first")
    second = registry.push(site(tmp_path / "pack", "Followed", "second", "1.1.0"), "stable")
    eventually(lambda: word(kube) == "second")

    registry.stop()
    loop.wait_for_line(f"its last good revision keeps running, which is {second.partition('@')[2]}")
    assert heals_to(kube) == "second"
    loop.stop()
    loop = start()
    loop.wait_for_line("Followed keeps running from its last good revision")
    assert heals_to(kube) == "second"

    registry.start()
    loop.wait_for_line("the sources are in order again")
    registry.push(site(tmp_path / "pack", "Followed", "third", "1.2.0"), "stable")
    eventually(lambda: word(kube) == "third")


@pytest.mark.usefixtures("pack_cache")
def test_a_branch_is_followed_past_a_commit_that_does_not_load(kube, start_loop, repo):
    def commit(text):
        site(repo.folder / "pack", "Branched", text)
        repo.commit()

    commit("first")
    install_crds(kube, repo.folder / "pack")
    address = f"git+file://{repo.folder}//pack@main"
    loop = start_loop(address, install=False, flags=["--interval=1s"])
    kube.create(sample(kind="Branched"))
    eventually(lambda: word(kube) == "first")
    commit("{% if")
    loop.wait_for_line("//pack/main.yaml.j2@main:1")
    assert heals_to(kube) == "first"
    loop.stop()

    kube.delete("ConfigMap", "one")
    assert start_loop(address, install=False, flags=["--once"]).wait() == 2
    assert word(kube) == "first"
    commit("second")
    assert start_loop(address, install=False, flags=["--once"]).wait() == 0
    assert word(kube) == "second"


@pytest.mark.parametrize(
    ("git", "secrets"),
    [
        (["https://one.test/apps"], ["a", None]),
        (["https://two.test/apps", "https://one.test/apps", "https://one.test/packs"], ["c", "a"]),
    ],
)
def test_the_secret_of_a_repository_goes_to_no_other_server(tmp_path, git, secrets):
    arguments = ["--packs=git+https://one.test/packs", "--packs=git+https://two.test/packs"]
    for name in "abc"[: len(git) or 1]:
        (tmp_path / name).mkdir()
        arguments.append(f"--git-secret={tmp_path / name}")
    context = command.make_context("run", [*arguments, *(f"--git={url}" for url in git)])
    (flags := Flags(**context.params)).check(context)
    assert [remote.git_secret and remote.git_secret.name for remote in flags.remote_packs()] == secrets


@pytest.mark.parametrize(
    ("urls", "given", "outcome"),
    [
        (["https://one.test/a", "https://one.test/b", "file:///c"], "a", "aaa"),
        (["https://one.test/a", "https://two.test/b"], "ab", "ab"),
        (["https://one.test/a", "https://two.test/b"], "a", "to https://one.test and https://two.test: give"),
        (["https://one.test/a"], "ab", "is given 2 times for 1 git+ address"),
    ],
)
def test_without_a_repository_one_secret_is_for_one_server(tmp_path, urls, given, outcome):
    write_files(tmp_path, {f"{name}/password": name for name in given})
    arguments = [*(f"--packs=git+{url}" for url in urls), *(f"--git-secret={tmp_path / n}" for n in given)]
    context = command.make_context("run", arguments)
    if " " in outcome:
        with pytest.raises(click.UsageError, match=re.escape(outcome)):
            Flags(**context.params).check(context)
    else:
        (flags := Flags(**context.params)).check(context)
        assert [remote.git_secret.name for remote in flags.remote_packs()] == list(outcome)


def test_nothing_is_pruned_while_a_packs_source_has_an_error(kube, start_loop, registry, tmp_path):
    address, folder = f"{registry.site}:stable", tmp_path / "resources"
    flags = ["--interval=1s", f"--resources={folder}", "--prune"]
    held_back = "two is not pruned: the source has errors"
    registry.push(site(tmp_path / "pack", "Spared", "first"), "stable")
    install_crds(kube, tmp_path / "pack")
    write_files(folder, {f"{n}.json": json.dumps(sample(name=n, kind="Spared")) for n in ("one", "two")})
    loop = start_loop(address, install=False, flags=flags)
    kube.wait_for("Spared", "two")

    registry.stop()
    loop.wait_for_line("its last good revision keeps running")
    (folder / "two.json").unlink()
    loop.wait_for_line(held_back)
    loop.stop()
    # A new process has the pack only from the cache.
    loop = start_loop(address, install=False, flags=flags)
    loop.wait_for_line(held_back)
    assert kube.get("Spared", "two")

    registry.start()
    eventually(lambda: kube.get("Spared", "two") is None)
    assert kube.get("Spared", "one")


def test_a_registry_that_never_answers_does_not_hold_up_the_exit(start_loop, pack_cache):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(DEADLINE)
        loop = start_loop(f"oci://127.0.0.1:{silent.getsockname()[1]}/site:1", install=False)
        with silent.accept()[0]:
            loop.stop()
    assert "cannot be reached" not in loop.log
