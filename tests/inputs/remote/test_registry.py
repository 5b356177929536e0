"""`push`, and `--packs oci://…` in the commands, against a real registry."""

import json
import os
import shutil

import pytest

from reconciler.inputs.remote import artifact
from reconciler.inputs.remote.addresses import parse_oci
from reconciler.inputs.remote.archive import build_archive
from reconciler.inputs.remote.cache import PackCache
from reconciler.inputs.remote.fetch import Fetcher
from reconciler.packs.loader import load_packs
from tests.support.charts import config_map_template, render_pack, write_chart_pack
from tests.support.packs import ROOT, cli, make_pack, pack_files, sample, write_files, write_pack
from tests.support.registry import IDENTITY_TOKEN, PASSWORD, USER, basic
from tests.support.repo import Preview

pytestmark = pytest.mark.slow

TEMPLATE = """\
{% from "@common/words.j2" import word %}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data: {word: {{ word }}}
"""


def site(folder, word="hello", version="1.0.0"):
    write_files(folder, {"lib/words.j2": f'{{% set word = "{word}" %}}\n'})
    example = {"examples/one.yaml": json.dumps(sample())}
    return write_pack(folder / "site", TEMPLATE, example, version=version, libraries={"common": "../lib"})


def refusal(result):
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def test_a_pushed_pack_brings_its_libraries_and_works_in_each_offline_command(registry, tmp_path):
    pack = site(tmp_path / "work")
    assert cli("test", pack, "--update").exit_code == 0
    commands = [("crd",), ("rbac",), ("schema", "Sample"), ("render", tmp_path / "one.yaml")]
    shutil.copy(pack / "examples/one.yaml", tmp_path)
    local = [cli(*command, "--packs", pack).stdout for command in commands]
    assert all(local)
    pinned = registry.push(pack)
    shutil.rmtree(tmp_path / "work")
    for address in (pinned, f"{registry.site}:1.0.0"):
        assert [cli(*command, "--packs", address).stdout for command in commands] == local
    assert cli("test", pinned).stdout == f"passed  {pinned}/examples/one.yaml\n"
    assert cli("lint", pinned).exit_code == 0
    assert "--update cannot write to a remote pack" in refusal(cli("test", pinned, "--update"))


def test_the_digest_depends_on_the_files_alone(start_registry, tmp_path):
    first, second = start_registry(), start_registry()
    digest = first.push(site(tmp_path / "a")).partition("@")[2]
    copy = write_files(site(tmp_path / "b"), {"README.md": "not shipped", ".git/HEAD": "nor this"})
    for file in (copy / "main.yaml.j2", tmp_path / "b/lib/words.j2"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        file.chmod(0o755)
        os.utime(file, (1, 1))
    assert second.push(copy, "elsewhere").endswith(digest)
    assert second.push(f"{first.site}:1.0.0", "mirrored").endswith(digest)
    assert not second.push(site(tmp_path / "c", "other"), "changed").endswith(digest)


@pytest.mark.parametrize("name", ["etcd", "valkey", "webapp"])
def test_a_bundled_pack_is_the_same_revision_from_a_registry(registry, name):

    with Fetcher(parse_oci(registry.push(f"bundled:{name}", "1")), PackCache()) as fetcher:
        (pulled,), problems = load_packs(fetcher.folders())
    assert (pulled.digest, problems) == (load_packs([ROOT / "templates" / name])[0][0].digest, [])


@pytest.mark.usefixtures("helm")
def test_a_pushed_pack_brings_its_chart(registry, tmp_path):
    pack = write_chart_pack(tmp_path / "pack", config_map_template("a: {{ required `no a` .Values.a }}"))
    pinned = registry.push(pack, "1")
    assert "a: yes-please" in render_pack(pinned, {"a": "yes-please"}).stdout
    assert f"{pinned}/charts/app" in refusal(render_pack(pinned))


def test_a_version_is_replaced_only_by_force_and_other_tags_move(registry, tmp_path):
    first = registry.push(site(tmp_path))
    assert registry.push(site(tmp_path)) == registry.push(site(tmp_path), "stable") == first
    changed = site(tmp_path, "changed")
    assert "raise the version in pack.yaml" in refusal(cli("push", changed, registry.site))
    assert "hello" in render_pack(f"{registry.site}:1.0.0").stdout
    registry.push(changed, "stable")
    assert "changed" in render_pack(f"{registry.site}:stable").stdout
    assert cli("push", changed, registry.site, "--force").exit_code == 0
    assert "changed" in render_pack(f"{registry.site}:1.0.0").stdout
    assert "hello" in render_pack(first.replace("@", ":1.0.0@")).stdout


def test_push_refuses_what_could_not_be_used(registry, tmp_path):
    assert "has no version" in refusal(cli("push", write_pack(tmp_path / "a"), registry.site))
    assert "main.yaml.j2:1" in refusal(cli("push", write_pack(tmp_path / "b", "{% if"), f"{registry.site}:1"))
    assert "name the folder of one pack" in refusal(cli("push", tmp_path, f"{registry.site}:1"))
    assert "is not in the registry" in refusal(render_pack(f"{registry.site}:1"))


@pytest.mark.parametrize(
    ("old", "new", "part"), [(b'"hello"', b'"jello"', "blob"), (b'"pack.tar"', b'"jack.tar"', "manifest")]
)
def test_what_was_changed_in_the_registry_is_refused(registry, pack_cache, tmp_path, old, new, part):
    pinned = registry.push(site(tmp_path))
    registry.change_blob(old, new)
    for address in (pinned, f"{registry.site}:1.0.0")[: 2 if part == "blob" else 1]:
        assert f"{address}: its {part} does not match the digest" in refusal(render_pack(address))
    assert not pack_cache.exists()


def test_a_pin_needs_no_registry_once_it_is_cached_but_a_tag_does(registry, pack_cache, tmp_path):
    pinned = registry.push(site(tmp_path))
    rendered = render_pack(f"{registry.site}:1.0.0").stdout
    (entry,) = pack_cache.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"hello", b"jello"))
    assert render_pack(pinned).stdout == rendered
    registry.stop()
    assert "hello" in render_pack(pinned).stdout
    assert "the registry cannot be reached" in refusal(render_pack(f"{registry.site}:1.0.0"))


def test_a_fetched_packs_library_is_never_a_folder_of_this_machine(registry, tmp_path):
    site(tmp_path)
    files = pack_files(TEMPLATE, libraries={"common": str(tmp_path / "lib")})
    archive = build_archive({name: text.encode() for name, text in files.items()}, "pack")
    address = parse_oci(f"{registry.site}:1")
    artifact.push(artifact.artifact_of(make_pack(), archive), address, may_replace=True)
    assert "@common/words.j2" in refusal(render_pack(address))


def test_diff_previews_a_change_of_version(registry, tmp_path):
    registry.push(site(tmp_path))
    registry.push(site(tmp_path, "changed", "1.1.0"))
    versions = (f"--base-packs={registry.site}:1.0.0", f"--packs={registry.site}:1.1.0")
    preview = Preview(cli("diff", tmp_path / "site/examples/one.yaml", *versions, "--format=json"))
    assert (preview.exit_code, preview.fields) == (1, ["data.word"])
    assert preview.consequences == ["note: Sample: the pack's version changes from 1.0.0 to 1.1.0"]


def test_a_pull_request_that_moves_one_environment_to_a_version_is_previewed(registry, repo, tmp_path):
    def environments(*versions):
        names = zip(("dev", "prod"), versions, strict=True)
        return [{"name": name, "path": "apps", "packs": f"{registry.site}:{tag}"} for name, tag in names]

    def diff(*flags):
        return Preview(cli("diff", "--base=main", "--environments=all.yaml", "--format=json", *flags))

    registry.push(site(tmp_path))
    registry.push(site(tmp_path, "changed", "1.1.0"))
    repo.commit({"apps/one.json": sample(), "all.yaml": environments("1.0.0", "1.0.0")})
    repo.write({"all.yaml": environments("1.1.0", "1.0.0")})
    for flags in ([], [f"--allow-source=oci://{registry.host}/tea"]):
        refused = diff(*flags)
        assert (refused.exit_code, refused.changes) == (2, [])
        assert f"add --allow-source {registry.site}" in refused.consequences[0]
    allowed = f"--allow-source=oci://{registry.host}/team"
    preview = diff(allowed)
    assert (preview.exit_code, preview.fields) == (1, ["data.word"])
    assert [(item["environment"], item["message"]) for item in preview.report["consequences"]] == [
        ("dev", "Sample: the pack's version changes from 1.0.0 to 1.1.0")
    ]
    # A base that cannot be fetched is not an empty one.
    repo.commit({"all.yaml": environments("0.9.0", "1.0.0")})
    repo.write({"all.yaml": environments("1.1.0", "1.0.0")})
    assert ((unknown := diff(allowed)).exit_code, unknown.changes) == (2, [])


def log_in(tmp_path, **config):
    write_files(tmp_path, {"docker/config.json": json.dumps(config)})


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_dockers_logins_are_used_and_never_shown(start_registry, tmp_path, monkeypatch, auth):
    registry, pack = start_registry(auth=auth), site(tmp_path)
    assert f"run docker login {registry.host}" in refusal(cli("push", pack, registry.site))
    log_in(tmp_path, auths={registry.host: {"auth": basic("wrong-word")}})
    said = refusal(cli("push", pack, registry.site))
    assert "to the login from" in said
    assert "wrong-word" not in said
    assert basic("wrong-word") not in said
    log_in(tmp_path, auths={f"https://{registry.host}/v1/": {"auth": basic()}})
    registry.push(pack)

    helper = tmp_path / "bin/docker-credential-vault"
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    write_files(tmp_path, {helper: f"#!/bin/sh\n[ $(cat) = {registry.host} ] && echo '{answer}'\n"})
    helper.chmod(0o755)
    log_in(tmp_path, credHelpers={registry.host: "vault"})
    assert "docker-credential-vault cannot be run" in refusal(render_pack(f"{registry.site}:1.0.0"))
    monkeypatch.setenv("PATH", f"{helper.parent}{os.pathsep}{os.environ['PATH']}")
    assert "hello" in render_pack(f"{registry.site}:1.0.0").stdout

    log_in(tmp_path, auths={"other.test": {"auth": basic()}})
    assert "has no login for it" in refusal(render_pack(f"{registry.site}:1.0.0"))
    write_files(tmp_path, {"docker/config.json": f'{{"auths": {PASSWORD}'})
    assert "is not a valid Docker configuration" in (said := refusal(render_pack(f"{registry.site}:1.0.0")))
    assert PASSWORD not in said


def test_an_identity_token_pushes_and_a_public_pack_needs_no_login(start_registry, tmp_path):
    registry = start_registry(auth="token")
    log_in(tmp_path, auths={registry.host: {"identitytoken": IDENTITY_TOKEN}})
    pushed = cli("push", site(tmp_path), f"oci://{registry.host}/public/site")
    log_in(tmp_path)
    assert "hello" in render_pack(pushed.stdout.strip()).stdout


def test_a_registrys_certificate_must_be_trusted(start_registry, tmp_path):
    registry, pack = start_registry(tls=True), site(tmp_path)
    place = tmp_path / "docker/certs.d" / registry.host / "ca.crt"
    assert f"put its CA in {place}" in refusal(cli("push", pack, registry.site))
    write_files(tmp_path, {place: registry.keys["ca.crt"]})
    assert "hello" in render_pack(registry.push(pack)).stdout
