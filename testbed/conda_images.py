"""Stand-in images of conda-forge's programs, which a cluster gets only once a test asks for them."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from testbed import images, tools
from testbed.cluster import Cluster
from testbed.shell import locked

_UNNEEDED = ("conda-meta", "include", "man", "share/doc", "share/info", "share/man", "share/terminfo")


@dataclass(frozen=True)
class CondaImage:
    """Has the packages and busybox. Unlike an official image, it has no entry point."""

    names: tuple[str, ...]
    packages: tuple[str, ...]
    programs: str
    """A pattern for the programs that go on PATH."""
    user: tuple[str, int]
    """The name and ID of the official image's account."""

    def import_into(self, cluster: Cluster) -> None:
        key = hashlib.sha256(repr(self).encode()).hexdigest()[:16]
        stamp = cluster.home / f"image-{key}.imported"
        with locked(stamp.with_suffix(".lock")):
            if stamp.exists():
                return
            with tempfile.TemporaryDirectory() as scratch:
                archive = Path(scratch, "image.tar")
                images.write_archive(self._image(self._install(f"images/{key}"), Path(scratch)), archive)
                cluster.import_image(archive)
            stamp.touch()

    def _install(self, folder: str) -> Path:
        prefix = tools.TOOLS / folder
        with locked(prefix.with_suffix(".lock")):
            if not prefix.with_suffix(".installed").exists():
                tools.install_conda(folder, list(self.packages))
                prefix.with_suffix(".installed").touch()
        return prefix

    def _image(self, prefix: Path, scratch: Path) -> images.Image:
        files, links = images.BUSYBOX | self._system_files(scratch), {}
        # The packages keep their path, which conda has written into them.
        for path in sorted(prefix.rglob("*")):
            if path.suffix == ".a" or any(path.is_relative_to(prefix / folder) for folder in _UNNEEDED):
                continue
            if path.is_symlink():
                links[str(path)[1:]] = path.readlink()
            elif path.is_file():
                files[str(path)[1:]] = path
        for program in sorted((prefix / "bin").glob(self.programs)):
            links[f"usr/local/bin/{program.name}"] = program
            needed = images.libraries(program).items()
            files |= {name: file for name, file in needed if not file.is_relative_to(prefix)}
        return images.Image(list(self.names), files, ["sh"], images.busybox_applets(), links)

    def _system_files(self, scratch: Path) -> dict[str, Path]:
        name, number = self.user
        (scratch / "passwd").write_text(f"root:x:0:0::/:/bin/sh\n{name}:x:{number}:{number}::/:/bin/sh\n")
        (scratch / "tmp").mkdir()
        (scratch / "tmp").chmod(0o1777)
        return {"etc/passwd": scratch / "passwd", "tmp": scratch / "tmp"}


VALKEY = {
    version: CondaImage(
        (f"docker.io/valkey/valkey:{version}-alpine",),
        (f"valkey-server=={version}",),
        "valkey-*",
        ("valkey", 999),
    )
    for version in ("9.0.3", "9.1.0")
}
PYTHON = CondaImage(("docker.io/library/python:3.13-alpine",), ("python=3.13",), "python3", ("nobody", 65534))
# Two tags of one program are enough for a rolling change.
POSTGRES = CondaImage(
    ("docker.io/library/postgres:17.9", "docker.io/library/postgres:17.10"),
    ("postgresql==17.10",),
    "[ip]*",
    ("postgres", 999),
)
