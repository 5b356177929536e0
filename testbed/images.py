"""Builds stand-ins for the stock images from Debian's binaries, as no registry can be reached."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from testbed import etcd_releases
from testbed.shell import locked, sh, wait_for
from testbed.tools import RCLONE, TOOLS

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
BUSYBOX = {"bin/busybox": TOOLS / "bookworm/bin/busybox"}


@dataclass(frozen=True)
class Image:
    names: list[str]
    files: dict[str, Path]
    command: list[str]
    applets: Sequence[str] = ()
    links: dict[str, Path] = field(default_factory=dict)


def copy_store(target: Path) -> None:
    """Gives a node a containerd root that has every image. Linking files is much quicker than importing."""
    store = _store()
    if subprocess.run(["cp", "--archive", "--link", store, target], capture_output=True).returncode:
        shutil.rmtree(target, ignore_errors=True)
        subprocess.run(["cp", "--archive", store, target], check=True)
    # containerd changes no other file in place.
    for database in store.glob("*/*.db"):
        copy = target / database.relative_to(store)
        copy.unlink()
        shutil.copy(database, copy)


@cache
def _store() -> Path:
    images = _stand_ins()
    stamps = [(file.stat().st_size, file.stat().st_mtime) for item in images for file in item.files.values()]
    store = TOOLS / "image-stores" / hashlib.sha256(repr((images, stamps)).encode()).hexdigest()[:16]
    with locked(store.with_suffix(".lock")):
        if not store.exists():
            with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
                _import_all(images, Path(scratch)).rename(store)
    return store


def _import_all(images: list[Image], scratch: Path) -> Path:
    """Runs inside the cluster's namespaces, whose /run no other containerd uses."""
    root, config, archive = scratch / "root", scratch / "containerd.toml", scratch / "image.tar"
    config.write_text(f"""
        version = 2
        root = "{root}"
        disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]
    """)
    with subprocess.Popen(["containerd", "--config", config, "--log-level=error"]) as containerd:
        try:
            wait_for("ctr version")
            for image in images:
                write_archive(image, archive)
                sh(f"ctr --namespace k8s.io images import {archive}")
        finally:
            containerd.terminate()
    return root


def busybox_applets() -> list[str]:
    return [name for name in sh(f"{BUSYBOX['bin/busybox']} --list").split() if name != "busybox"]


def _stand_ins() -> list[Image]:
    applets = busybox_applets()
    # It needs the dynamic loader, and no library.
    rclone = {"usr/local/bin/rclone": TOOLS / "kubernetes/bin/rclone"} | libraries(Path("/bin/sh"))
    images = [
        Image([PAUSE_IMAGE], BUSYBOX, ["/bin/busybox", "sleep", "2147483647"]),
        Image([f"docker.io/library/busybox:{tag}" for tag in ("1.35", "1.37")], BUSYBOX, ["sh"], applets),
        Image([f"docker.io/rclone/rclone:{RCLONE}"], rclone | BUSYBOX, ["rclone"], applets),
    ]
    for version, folder in etcd_releases.available().items():
        # Like the official image, it has etcd's programs and no shell.
        files = {f"usr/local/bin/{program.name}": program for program in sorted(folder.glob("etcd*"))}
        name = f"gcr.io/etcd-development/etcd:v{version}"
        images.append(Image([name], files | libraries(folder / "etcd"), ["/usr/local/bin/etcd"]))
    return images


def libraries(program: Path) -> dict[str, Path]:
    """For a static program, ldd fails and lists none."""
    listing = subprocess.run(["ldd", program], text=True, capture_output=True).stdout
    return {library[1:]: Path(library) for library in re.findall(r"/\S+", listing)}


def write_archive(image: Image, file: Path) -> None:
    layer = _layer(image)
    config = {
        "architecture": sh("dpkg --print-architecture").strip(),
        "os": "linux",
        "config": {"Cmd": image.command, "Env": ["PATH=/usr/local/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": image.names, "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(file, "w") as archive:
        for member, data in members.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def _layer(image: Image) -> bytes:
    layer = io.BytesIO()
    links = {f"bin/{applet}": Path("busybox") for applet in image.applets} | image.links
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for target, source in image.files.items():
            archive.add(source, target, recursive=False)
        for name, destination in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, str(destination)
            archive.addfile(link)
    return layer.getvalue()
