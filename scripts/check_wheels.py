"""Asks the package index whether each locked dependency has a wheel wherever the project says it runs.

It needs uv.
"""

import os
import subprocess
import sys
import tomllib
from itertools import product
from pathlib import Path

from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parent.parent
# As uv names them. The README says the same in words.
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
OLDEST_MACOS = "15.0"


def python_versions() -> list[str]:
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    return list(SpecifierSet(allowed).filter(f"3.{minor}" for minor in range(30)))


def why_not_installable(python: str, platform: str) -> str | None:
    command = ["uv", "pip", "compile", "--quiet", "--only-binary=:all:", "requirements.txt"]
    result = subprocess.run(
        [*command, f"--python-version={python}", f"--python-platform={platform}"],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        text=True,
        capture_output=True,
    )
    return f"uv failed:\n{result.stderr}" if result.returncode else None


def main() -> int:
    failures = 0
    for python, platform in product(python_versions(), sys.argv[1:] or PLATFORMS):
        reason = why_not_installable(python, platform)
        print(f"Python {python} on {platform}: {reason or 'ok'}")
        failures += bool(reason)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
