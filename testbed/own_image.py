"""Builds the project's Dockerfile with buildah.

No registry or website can be reached, so the base image and Helm's release archive are stand-ins.
"""

import hashlib
import re
import shutil
import ssl
import subprocess
import tarfile
from pathlib import Path

from testbed import tools
from testbed.cluster import Cluster
from testbed.shell import locked, sh

NAME = "docker.io/library/template-reconciler"
_ROOT = Path(__file__).parent.parent
_BASE = tools.TOOLS / "base-image"
# Keeps the layers, so a step runs again only when it or its files have changed, as with Docker.
_STORAGE = tools.TOOLS / "buildah"
_LOCK = _STORAGE.with_suffix(".lock")
_HELM_DOWNLOADS = tools.TOOLS / "helm-downloads"
# Both tools mount /dev and /proc into folders that are deleted afterwards. No such mount may outlive them.
_OWN_MOUNTS = ["unshare", "--mount", "--propagation=private"]


def build_and_import(cluster: Cluster, tags: list[str]) -> None:
    archive = cluster.home / "image.tar"
    archive.unlink(missing_ok=True)
    with locked(_LOCK):
        _build("--tag=built")
        _buildah("push", "--quiet", "built", f"docker-archive:{archive}:{NAME}:{tags[0]}")
    cluster.import_image(archive)
    archive.unlink()
    for tag in tags[1:]:
        cluster.ctr("images", "tag", "--force", f"{NAME}:{tags[0]}", f"{NAME}:{tag}")


def build_stage(stage: str, **arguments: str) -> None:
    with locked(_LOCK):
        _build(f"--target={stage}", **arguments)


def _build(*flags: str, **arguments: str) -> None:
    if "localhost/base" not in _buildah("images", "--format={{.Name}}").split():
        container = _buildah("from", "scratch")
        _buildah("copy", "--quiet", container, _base_folder(), "/")
        _buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        _buildah("commit", "--quiet", "--rm", container, "localhost/base")
    checksum = hashlib.sha256(_helm_archive().read_bytes()).hexdigest()
    stand_ins = {
        "BASE_IMAGE": "localhost/base",
        "HELM_DOWNLOADS": "file:///mnt",
        "HELM_SHA256_AMD64": checksum,
        "HELM_SHA256_ARM64": checksum,
    }
    flags += tuple(f"--build-arg={name}={value}" for name, value in (stand_ins | arguments).items())
    _buildah("build", "--layers", "--isolation=chroot", f"--volume={_HELM_DOWNLOADS}:/mnt:ro", *flags, _ROOT)


def _helm_archive() -> Path:
    """The tests' helm, packed and named as the release that the Dockerfile downloads."""
    (version,) = re.findall(r"ARG HELM_VERSION=(\S+)", (_ROOT / "Dockerfile").read_text())
    platform = f"linux-{sh('dpkg --print-architecture').strip()}"
    archive = _HELM_DOWNLOADS / f"helm-v{version}-{platform}.tar.gz"
    if not archive.exists():
        _HELM_DOWNLOADS.mkdir(exist_ok=True)
        partial = _HELM_DOWNLOADS / "partial"
        with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as tar:
            tar.add(tools.install_clients() / "helm", f"{platform}/helm")
            tar.addfile(tarfile.TarInfo(f"{platform}/LICENSE"))
        partial.rename(archive)
    return archive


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
