"""`--packs git+…` in the commands."""

import shutil

import pytest

from reconciler.inputs.unread import IS_DANGLING, IS_LFS_POINTER, LFS_POINTER
from tests.support.charts import render_pack
from tests.support.packs import cli, sample, write_files
from tests.support.repo import Preview

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("pack_cache")]

TEMPLATE = """\
{% from "@common/words.j2" import word %}
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ name }}}, data: {word: {{ word }}}}
"""


def release(repo, word, version):
    repo.write_pack(TEMPLATE, version=version, libraries={"common": "../lib", "steps": "bundled:steps"})
    commit = repo.commit({"lib/words.j2": f'{{% set word = "{word}" %}}'})
    repo.git("tag", "--annotate", "--message=release", f"v{version}")
    return commit


def test_a_pack_is_taken_by_branch_tag_or_commit_and_a_commit_stays_cached(repo, tmp_path, monkeypatch):
    first, _ = release(repo, "first", "1.0.0"), release(repo, "second", "1.1.0")
    url = f"git+file://{repo.folder}"
    monkeypatch.chdir(tmp_path)
    assert render_pack(url).stdout == render_pack(repo.folder / "pack").stdout
    for ref, word in [("", "second"), ("@main", "second"), ("@v1.0.0", "first"), (f"@{first}", "first")]:
        assert f"word: {word}" in render_pack(f"{url}//pack{ref}").stdout
    shutil.rmtree(repo.folder)
    assert "word: first" in render_pack(f"{url}//pack@{first}").stdout
    assert "git fetch failed" in render_pack(f"{url}//pack@main").stderr


def test_diff_previews_a_change_of_tag(repo):
    release(repo, "first", "1.0.0")
    release(repo, "second", "1.1.0")
    repo.write({"one.json": sample()})
    url = f"git+file://{repo.folder}//pack"
    versions = (f"--base-packs={url}@v1.0.0", f"--packs={url}@v1.1.0")
    preview = Preview(cli("diff", "one.json", *versions, "--format=json"))
    assert (preview.exit_code, preview.fields) == (1, ["data.word"])
    assert preview.consequences == ["note: Sample: the pack's version changes from 1.0.0 to 1.1.0"]


def test_against_a_revision_a_remote_pack_is_the_same_on_both_sides(repo):
    release(repo, "first", "1.0.0")
    repo.commit({"one.json": sample()})
    result = cli("diff", "one.json", "--base=main", f"--packs=git+file://{repo.folder}//pack@v1.0.0")
    assert result.exit_code == 0, result.output


def test_what_is_wrong_with_a_commit_is_named_by_its_address(repo, tmp_path):
    def error(address=f"git+file://{repo.folder}//pack@main"):
        repo.commit()
        result = render_pack(address)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr.replace(f"git+file://{repo.folder}", "URL")

    release(repo, "first", "1.0.0")
    assert "URL//nothing: is not a folder of this commit" in error(f"git+file://{repo.folder}//nothing")
    assert "couldn't find remote ref v9" in error(f"git+file://{repo.folder}//pack@v9")
    assert "give its whole ID" in error(f"git+file://{repo.folder}//pack@abc1234")
    write_files(tmp_path, {"outside/words.j2": '{% set word = "private" %}'})
    link = repo.folder / "pack/more.yaml.j2"
    for target, why in [(tmp_path / "outside/words.j2", "leaves the repository"), ("nothing", IS_DANGLING)]:
        link.symlink_to(target)
        assert "URL//pack/more.yaml.j2@main: " in (said := error())
        assert why in said
        link.unlink()
    repo.write_pack(TEMPLATE, libraries={"common": str(tmp_path / "outside")})
    assert "has a library outside the repository" in error()
    repo.write_pack("{% if")
    assert "URL//pack/main.yaml.j2@main:1: " in error()


def test_settings_from_the_environment_reach_git(repo, monkeypatch):
    release(repo, "first", "1.0.0")
    setting = {"COUNT": "1", "KEY_0": f"url.file://{repo.folder}.insteadOf", "VALUE_0": "file:///alias"}
    for name, value in setting.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert "word: first" in render_pack("git+file:///alias//pack").stdout


def commit_chart(repo, text):
    repo.write_pack("", version="1.0.0", charts=[{"path": "chart"}], libraries={"common": "../lib"})
    chart = "apiVersion: v2\nname: card\nversion: 1.0.0\n"
    files = {"Chart.yaml": chart, "templates/card.yaml": "\n", "text": text}
    repo.commit({f"pack/chart/{name}": data for name, data in files.items()} | {"lib/words.j2": "\n"})
    return f"git+file://{repo.folder}//pack"


def test_a_chart_and_a_library_have_one_digest_from_a_folder_git_or_a_registry(
    repo, registry, tmp_path, monkeypatch
):
    address = commit_chart(repo, "two\nlines\n")
    pinned = registry.push(repo.folder / "pack")
    write_files(tmp_path, {"gitconfig": "[core]\nautocrlf = true\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    assert registry.push(address, "from-git") == registry.push(pinned, "copy") == pinned


def test_an_lfs_pointer_in_a_chart_is_not_taken_for_the_file(repo):
    result = cli("crd", f"--packs={commit_chart(repo, LFS_POINTER)}")
    assert result.exit_code == 2
    assert f"//pack/chart/text: {IS_LFS_POINTER}" in result.stderr
