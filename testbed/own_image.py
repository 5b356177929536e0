"""Builds the project's Dockerfile with buildah, on a stand-in base image, as no registry can be reached."""

import shutil
import ssl
import subprocess
from pathlib import Path

from testbed import tools
from testbed.cluster import Cluster

NAME = "docker.io/library/template-reconciler"
_ROOT = Path(__file__).parent.parent
_BASE = tools.TOOLS / "base-image"
# Both tools mount /dev and /proc into folders that are deleted afterwards. No such mount may outlive them.
_OWN_MOUNTS = ["unshare", "--mount", "--propagation=private"]


def build_and_import(cluster: Cluster, tags: list[str]) -> None:
    scratch = cluster.home / "buildah"
    command = ["buildah", "--storage-driver=vfs", f"--root={scratch}/root", f"--runroot={scratch}/run"]

    def buildah(*arguments: object) -> str:
        line = [*_OWN_MOUNTS, *command, *map(str, arguments)]
        return subprocess.run(line, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()

    try:
        container = buildah("from", "scratch")
        buildah("copy", "--quiet", container, _base_folder(), "/")
        buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        buildah("commit", "--quiet", "--rm", container, "localhost/base")
        buildah("build", "--isolation=chroot", "--build-arg=BASE_IMAGE=localhost/base", "--tag=built", _ROOT)
        for tag in tags:
            archive = scratch / f"{tag}.tar"
            buildah("push", "--quiet", "built", f"docker-archive:{archive}:{NAME}:{tag}")
            cluster.import_image(archive)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _base_folder() -> Path:
    stamp = _BASE.with_suffix(".complete")
    if not stamp.exists():
        shutil.rmtree(_BASE, ignore_errors=True)
        options = ["--variant=minbase", "--include=python3,python3-venv,ca-certificates"]
        bootstrap = [*_OWN_MOUNTS, "debootstrap", *options, "bookworm", str(_BASE), tools.debian_mirror()]
        subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
        for unneeded in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "dev"):
            shutil.rmtree(_BASE / unneeded, ignore_errors=True)
        # The build must trust whichever package mirror this machine trusts.
        shutil.copy(
            ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt",
            _BASE / "etc/pip.pem",
        )
        (_BASE / "etc/pip.conf").write_text("[global]\ncert = /etc/pip.pem\n")
        stamp.touch()
    return _BASE
