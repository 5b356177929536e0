"""Builds stand-ins for the stock images from Debian's binaries, as no registry can be reached."""

import hashlib
import io
import json
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path

from testbed.shell import sh
from testbed.tools import RCLONE, TOOLS

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"


def import_all() -> None:
    busybox = TOOLS / "bookworm/bin/busybox"
    applets = [name for name in sh(f"{busybox} --list").split() if name != "busybox"]
    _import(PAUSE_IMAGE, {"bin/busybox": busybox}, ["/bin/busybox", "sleep", "2147483647"])
    _import("docker.io/library/busybox:1.35", {"bin/busybox": busybox}, ["sh"], applets)
    # It needs the dynamic loader, and no library.
    rclone = {"usr/local/bin/rclone": TOOLS / "kubernetes/bin/rclone"} | _libraries(Path("/bin/sh"))
    _import(f"docker.io/rclone/rclone:{RCLONE}", rclone | {"bin/busybox": busybox}, ["rclone"], applets)
    for etcd in TOOLS.glob("*/usr/bin/etcd"):
        # Like the official image, it has etcd's programs and no shell.
        files = {f"usr/local/bin/{program.name}": program for program in etcd.parent.glob("etcd*")}
        files |= _libraries(etcd)
        version = sh(f"{etcd} --version").split()[2]
        _import(f"gcr.io/etcd-development/etcd:v{version}", files, ["/usr/local/bin/etcd"])


def _libraries(program: Path) -> dict[str, Path]:
    return {library[1:]: Path(library) for library in re.findall(r"/\S+", sh(f"ldd {program}"))}


def _import(name: str, files: dict[str, Path], command: list[str], applets: Iterable[str] = ()) -> None:
    layer = _layer(files, applets)
    config = {
        "architecture": sh("dpkg --print-architecture").strip(),
        "os": "linux",
        "config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open("image.tar", "w") as archive:
        for member, data in members.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    sh("ctr --namespace k8s.io images import image.tar; rm image.tar")


def _layer(files: dict[str, Path], applets: Iterable[str]) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for target, source in files.items():
            archive.add(source, target)
        for applet in applets:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return layer.getvalue()
