"""The etcd releases that the cluster has images of."""

import os
from functools import cache
from pathlib import Path

from testbed import tools
from testbed.shell import sh

# Debian's released suites keep their versions. Testing's changes, so it is read from the program.
BOOKWORM, TRIXIE = "3.4.23", "3.5.16"


@cache
def default_version() -> str:
    """Debian testing's. Where no cluster can run, tests that only render still need some version."""
    return TRIXIE if tools.why_unavailable() else _version_in(tools.install_testing_etcd())


def available() -> dict[str, Path]:
    """The folder of programs for each version."""
    releases = {
        BOOKWORM: tools.TOOLS / "bookworm/usr/bin",
        TRIXIE: tools.TOOLS / "trixie/usr/bin",
        default_version(): tools.TOOLS / "testing/usr/bin",
    }
    if extra := os.environ.get("TESTBED_ETCD"):
        programs = sorted(Path(extra).resolve().glob("etcd-v*/etcd"))
        if not programs:
            raise RuntimeError(f"TESTBED_ETCD: {extra} holds no release such as etcd-v3.6.0-linux-amd64/etcd")
        releases |= {_version_in(program.parent): program.parent for program in programs}
    return releases


def _version_in(folder: Path) -> str:
    return sh(f"'{folder}/etcd' --version").split()[2]
