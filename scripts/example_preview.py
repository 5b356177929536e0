"""Prints the preview in docs/previews.md: two edits to examples/gitops, in a throwaway repository."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed import tools

EXAMPLE = Path(__file__).parent.parent / "examples/gitops"
# A fixed author and date give the same commit each time.
_COMMIT = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "example", "EMAIL": "example@example.com", "DATE": "2030-01-01T00:00Z"}.items()
}


def preview() -> str:
    environment = os.environ | _COMMIT | {"GIT_CONFIG_GLOBAL": os.devnull}
    environment["PATH"] = f"{tools.install_clients()}{os.pathsep}{environment['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        for part in ("base", "dev", "prod"):
            shutil.copytree(EXAMPLE / part, Path(folder, part))
        for command in ("init --quiet --initial-branch=main", "add .", "commit --quiet --message=Example"):
            subprocess.run(["git", *command.split()], cwd=folder, env=environment, check=True)
        base, prod = Path(folder, "base/etcd.yaml"), Path(folder, "prod/etcd.yaml")
        base.write_text(base.read_text().replace("v3.6.13", "v3.6.14"))
        prod.write_text(prod.read_text().replace("20Gi", "10Gi"))
        diff = [sys.executable, "-m", "reconciler", "diff", "dev", "prod", "--base", "main"]
        return subprocess.run(diff, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    print(preview(), end="")
