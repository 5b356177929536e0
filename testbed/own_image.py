"""Builds the project's Dockerfile with buildah, on a stand-in base image, as no registry can be reached."""

import shutil
import ssl
import subprocess
from pathlib import Path

from testbed import tools
from testbed.cluster import Cluster
from testbed.shell import locked

NAME = "docker.io/library/template-reconciler"
_ROOT = Path(__file__).parent.parent
_BASE = tools.TOOLS / "base-image"
# Keeps the layers, so a step runs again only when it or its files have changed, as with Docker.
_STORAGE = tools.TOOLS / "buildah"
# Both tools mount /dev and /proc into folders that are deleted afterwards. No such mount may outlive them.
_OWN_MOUNTS = ["unshare", "--mount", "--propagation=private"]


def build_and_import(cluster: Cluster, tags: list[str]) -> None:
    archive = cluster.home / "image.tar"
    archive.unlink(missing_ok=True)
    with locked(_STORAGE.with_suffix(".lock")):
        if "localhost/base" not in _buildah("images", "--format={{.Name}}").split():
            container = _buildah("from", "scratch")
            _buildah("copy", "--quiet", container, _base_folder(), "/")
            _buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
            _buildah("commit", "--quiet", "--rm", container, "localhost/base")
        base = "--build-arg=BASE_IMAGE=localhost/base"
        _buildah("build", "--layers", "--isolation=chroot", base, "--tag=built", _ROOT)
        _buildah("push", "--quiet", "built", f"docker-archive:{archive}:{NAME}:{tags[0]}")
    cluster.import_image(archive)
    archive.unlink()
    for tag in tags[1:]:
        cluster.ctr("images", "tag", "--force", f"{NAME}:{tags[0]}", f"{NAME}:{tag}")


def _buildah(*arguments: object) -> str:
    storage = ["--storage-driver=overlay", f"--root={_STORAGE}/root", f"--runroot={_STORAGE}/run"]
    line = [*_OWN_MOUNTS, "buildah", *storage, *map(str, arguments)]
    return subprocess.run(line, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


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
