"""The release workflow, as far as it runs without GitHub and Docker."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
import yaml

from scripts.check_wheels import python_versions
from scripts.release import CHART, disagreements
from tests.support.packs import ROOT

WORKFLOW = ".github/workflows/release.yaml"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
VERSIONED = ["pyproject.toml", f"{CHART}/Chart.yaml", "config/base/deployment.yaml"]
IMAGE = "registry.example.com:5000/team/template-reconciler"


def release(*arguments):
    line = [sys.executable, "-m", "scripts.release", *arguments]
    return subprocess.run(line, cwd=ROOT, text=True, capture_output=True)


def test_actionlint_accepts_the_workflow(repo, clients):
    workflow = (ROOT / WORKFLOW).read_text()
    repo.write({WORKFLOW: workflow})
    assert subprocess.run(["actionlint"]).returncode == 0
    repo.write({WORKFLOW: workflow.replace("matrix.arch", "matrix.architecture")})
    assert subprocess.run(["actionlint"]).returncode == 1


def test_only_a_job_without_the_source_may_write_and_actions_are_pinned():
    workflow = yaml.safe_load((ROOT / WORKFLOW).read_text())
    assert workflow["permissions"] == {}
    for job in workflow["jobs"].values():
        actions = dict(step["uses"].split("@") for step in job["steps"] if "uses" in step)
        assert {len(commit) for commit in actions.values()} == {40}
        assert not ("write" in job["permissions"].values() and "actions/checkout" in actions)


@pytest.mark.parametrize("file", VERSIONED)
def test_the_versions_agree_and_one_that_differs_is_named(tmp_path, file):
    for name in VERSIONED:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    assert disagreements(tmp_path, f"v{VERSION}") == []
    (tmp_path / file).write_text((ROOT / file).read_text().replace(VERSION, "99.0.0"))
    assert {problem.split(":")[0] for problem in disagreements(tmp_path, f"v{VERSION}")} == {file}


@pytest.mark.parametrize(
    ("tag", "image", "words"),
    [
        ("v99.0.0", IMAGE, f"pyproject.toml: version is {VERSION}, but the tag is v99.0.0"),
        (VERSION, IMAGE, "must look like v1.2.3"),
        (f"v{VERSION}", "registry.example.com/Team/reconciler", "in lower case"),
    ],
)
def test_a_wrong_tag_or_image_builds_nothing(tmp_path, tag, image, words):
    result = release(tag, image, f"--output={tmp_path}")
    assert result.returncode != 0
    assert words in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_it_builds_a_wheel_with_the_packs_and_a_chart_that_names_the_image(tmp_path, clients):
    result = release(f"v{VERSION}", IMAGE, f"--output={tmp_path}")
    assert result.returncode == 0, result.stderr
    with zipfile.ZipFile(tmp_path / f"template_reconciler-{VERSION}-py3-none-any.whl") as wheel:
        assert "reconciler/templates/etcd/pack.yaml" in wheel.namelist()
    chart = tmp_path / f"template-reconciler-{VERSION}.tgz"
    assert f'image: "{IMAGE}:{VERSION}"' in subprocess.check_output(["helm", "template", chart], text=True)


def test_the_readme_states_the_python_versions_that_pyproject_allows():
    oldest, *_, newest = python_versions()
    assert f"CPython {oldest} to {newest}" in (ROOT / "README.md").read_text()
