"""The package works away from the checkout, with only the dependencies that it declares."""

import shutil
import subprocess
import sys

import pytest

from tests.support.packs import ROOT
from tests.support.repo import Repo


def run(*command, **options):
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


# From git, pip builds the same wheel.
@pytest.mark.parametrize("source", [pytest.param("wheel", marks=pytest.mark.long), "git"])
def test_an_installed_copy_renders_what_the_server_accepts(kube, tmp_path, source):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=copy)
        (requirement,) = (copy / "dist").glob("*.whl")
    else:
        Repo(copy).commit()
        requirement = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        tmp_path / "venv/bin/python",
        "install",
        "--no-compile",
        requirement,
    )
    shutil.rmtree(copy)

    example = (ROOT / "examples/etcd.yaml").read_text()
    output = run(
        tmp_path / "venv/bin/reconciler", "render", "-", "-n", kube.namespace, input=example, cwd=tmp_path
    )
    assert (
        kube.kubectl("apply", "--dry-run=server", "-f-", stdin=output).count("created (server dry run)") == 5
    )
