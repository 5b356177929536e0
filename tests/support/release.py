"""The last release, installed from git. `python -m tests.support.release` runs its `reconciler` command."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from testbed.shell import locked

COMMIT = "66ef2606c805f8bf3337913de699139f4d237268"

_ROOT = Path(__file__).parents[2]
# It uses this environment's dependencies, and so is kept with them.
_HOME = Path(sys.prefix) / "releases" / COMMIT


@cache
def source():
    """The folder with that commit's files. The first call installs it."""
    if subprocess.run(["git", "-C", _ROOT, "cat-file", "-e", COMMIT], capture_output=True).returncode:
        raise RuntimeError(f"this clone lacks the released commit {COMMIT}: run `git fetch --unshallow`")
    with locked(_HOME.with_suffix(".lock")):
        if not (_HOME / "complete").exists():
            _install()
    return _HOME / "source"


def _install():
    shutil.rmtree(_HOME, ignore_errors=True)
    (_HOME / "source").mkdir(parents=True)
    archive = subprocess.run(["git", "-C", _ROOT, "archive", COMMIT], check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x", "-C", _HOME / "source"], input=archive.stdout, check=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", _HOME / "site", _HOME / "source"], check=True)
    (_HOME / "complete").touch()


def _environment():
    """The release's package and entry points come before the work tree's, and so hide them."""
    source()
    path = os.pathsep.join(filter(None, [str(_HOME / "site"), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path}


def python(*arguments):
    """Runs Python where `import reconciler` gives the release."""
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, env=_environment(), text=True, capture_output=True)


def cli(*arguments):
    return python(_HOME / "site/bin/reconciler", *arguments)


def output(*arguments):
    result = cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def start(start_loop, *packs, **options):
    """The released loop, with its bundled packs unless others are given. The test installs the CRDs."""
    source()
    return start_loop(*packs, module=__name__, install=False, **options)


if __name__ == "__main__":
    os.execve(sys.executable, [sys.executable, _HOME / "site/bin/reconciler", *sys.argv[1:]], _environment())
