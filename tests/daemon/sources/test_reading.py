"""What a source makes of the files that it cannot read, and of those that it does not need."""

import json
import shutil

import pytest

from reconciler.daemon.sources import feed, git_source, manifest_reader
from reconciler.daemon.sources.git_remote import Checkout, Repository
from reconciler.inputs import files
from tests.support.gitops import flux
from tests.support.packs import cli, pack_files, sample, write_files, write_pack
from tests.support.repo import Repo

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 120\n"
TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\n"


def pack(folder="apps/pack", **options):
    return {f"{folder}/{name}": text for name, text in pack_files(TEMPLATE, **options).items()}


@pytest.fixture
def remote(tmp_path):
    remote = Repo(tmp_path / "remote")
    remote.commit(pack() | {"apps/a.yaml": sample(name="a"), "apps/team/b.yaml": sample(name="b")})
    return remote


def submodule(remote, path="apps/team"):
    shutil.rmtree(remote.folder / path, ignore_errors=True)
    remote.git("rm", "-r", "--cached", "--ignore-unmatch", path)
    (remote.folder / path).mkdir(parents=True)
    remote.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")


def listed_submodule(remote):
    submodule(remote)
    remote.write({".gitmodules": '[submodule "team"]\n\tpath = apps/team\n\turl = ../team\n'})


def link_to_hidden(remote, path="apps/team"):
    (remote.folder / path).rename(remote.folder / "apps/.hidden")
    (remote.folder / path).symlink_to(".hidden")


def dangling_link(remote):
    link_to_hidden(remote)
    shutil.rmtree(remote.folder / "apps/.hidden")


def lfs_pointer(remote):
    remote.write({"apps/team/b.yaml": POINTER})


@pytest.mark.parametrize("source", ["git", "resources"])
def test_what_cannot_be_read_is_an_error_and_is_not_pruned(kube, remote, start_loop, source):
    flags = (
        [f"--git={remote.folder}", "--path=apps"]
        if source == "git"
        else [f"--resources={remote.folder}/apps"]
    )
    flags += ["--prune", "--once"]
    assert start_loop(remote.folder / "apps/pack", flags=flags).wait() == 0
    good = remote.git("rev-parse", "HEAD")
    for change, expected in [
        (submodule if source == "git" else listed_submodule, "apps/team: is a submodule"),
        (link_to_hidden, "apps/team: is a link to a folder"),
        (dangling_link, "apps/team: is a link to nothing"),
        (lfs_pointer, "apps/team/b.yaml: is a Git LFS pointer"),
    ]:
        remote.git("reset", "--hard", good)
        change(remote)
        remote.commit()
        loop = start_loop(remote.folder / "apps/pack", flags=flags, forked=True)
        assert (loop.wait(), len(kube.list("Sample"))) == (2, 2)
        assert expected in loop.log


def test_a_preview_warns_of_what_it_does_not_read(remote, tmp_path):
    (remote.folder / "apps/team").rename(tmp_path / "outside")
    (remote.folder / "apps/team").symlink_to(tmp_path / "outside")
    result = cli("render", remote.folder / "apps", "--packs", remote.folder / "apps/pack")
    assert (result.exit_code, "apps/team: is a link to a folder" in result.stderr) == (0, True)


async def as_they_are(content):
    return content


async def reader_of(remote, tmp_path):
    """A function that fetches the remote and reads it."""
    checkout = Checkout(Repository(str(remote.folder), "main", "apps", 1, None), tmp_path)
    source = feed.Feed([], [], [checkout])

    async def read():
        await checkout.update()
        return await source.first(as_they_are, once=True)

    return read


def names(content):
    return [document.value["metadata"]["name"] for document in content.sources[0].manifests.documents]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda remote: submodule(remote, "apps/pack/more"), "apps/pack/more: is a submodule"),
        (lambda remote: submodule(remote, "apps"), "apps: is a submodule"),
        (lambda remote: link_to_hidden(remote, "apps/pack"), "apps/pack: is a link to a folder"),
        (lambda remote: (remote.folder / "apps/pack/more").symlink_to("gone"), "more: is a link to nothing"),
        (lambda remote: remote.write({"apps/pack/files/big": POINTER}), "files/big: is a Git LFS pointer"),
    ],
)
async def test_a_pack_that_is_not_all_there_does_not_load(remote, tmp_path, change, expected):
    read = await reader_of(remote, tmp_path)
    await read()
    change(remote)
    remote.commit()
    content = await read()
    assert content.packs == []
    assert any(expected in str(problem) for problem in content.pack_problems)


async def test_a_submodule_does_not_stop_a_repository_that_uses_the_bundled_packs(remote, tmp_path):
    shutil.rmtree(remote.folder / "apps/pack")
    submodule(remote)
    remote.commit()
    content = await (await reader_of(remote, tmp_path))()
    assert "bundled/etcd" in [pack.origin for pack in content.packs]


async def test_what_hides_nothing_is_no_error(remote, tmp_path):
    submodule(remote, "apps/.tools/lint")
    submodule(remote, "elsewhere")
    for name, target in {"alias": "team", "same-pack": "pack", "notes": "a.yaml", ".old": "gone"}.items():
        (remote.folder / "apps" / name).symlink_to(target)
    remote.commit({"apps/logo.png": POINTER})
    content = await (await reader_of(remote, tmp_path))()
    assert (content.problems, names(content)) == ([], ["a", "b"])


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"apps/tool.yaml": "token: !from_env TOKEN"}, "apps/tool.yaml:1: this tag is unknown"),
        ({"apps/team/kustomization.yaml": "resources: []"}, "apps: holds kustomizations"),
    ],
)
async def test_what_a_preview_passes_over_or_discovers_is_still_an_error(remote, tmp_path, more, expected):
    remote.commit(more)
    content = await (await reader_of(remote, tmp_path))()
    assert [(expected in str(problem), problem.is_warning) for problem in content.problems] == [(True, False)]


async def test_a_flux_kustomization_is_not_followed(remote, tmp_path):
    remote.commit({"apps/ks.yaml": flux("./more"), "more/c.yaml": sample(name="c")})
    content = await (await reader_of(remote, tmp_path))()
    assert (content.problems, names(content)) == ([], ["a", "b"])


async def test_a_mounted_config_map_with_folders_is_read(tmp_path):
    mount = write_files(tmp_path / "mount", {"..2030/team/a.yaml": json.dumps(sample(name="a"))})
    (mount / "..data").symlink_to("..2030")
    (mount / "team").symlink_to("..data/team")
    content = await feed.Feed([write_pack(tmp_path / "pack")], [mount], []).first(as_they_are, once=True)
    assert (content.problems, names(content)) == ([], ["a"])


async def test_only_what_has_changed_is_read_and_only_served_kinds_are_kept(remote, tmp_path, monkeypatch):
    calls = []

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, **more: calls.append(name) or real(*given, **more))

    count(files, "read_file")
    count(manifest_reader, "parse_manifests")
    count(git_source, "load_packs")
    others = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}
    thing = sample(name="thing", kind="Thing") | {"apiVersion": "things.example.org/v1"}
    remote.commit({"apps/thing.yaml": thing} | {f"apps/other-{number}.yaml": others for number in range(20)})
    read = await reader_of(remote, tmp_path)
    content = await read()
    assert names(content) == ["a", "b"]
    assert content.sources[0].manifests.unknown_names == {"thing": "apps/thing.yaml"}

    calls.clear()
    assert (await read()).fingerprint() == content.fingerprint()
    assert calls == []

    remote.commit({"apps/a.yaml": sample(name="renamed")})
    assert (names(await read()), calls.count("parse_manifests")) == (["renamed", "b"], 1)

    remote.commit(pack("apps/things", kind="Thing", resource={"group": "things.example.org"}))
    assert names(await read()) == ["renamed", "thing", "b"]
