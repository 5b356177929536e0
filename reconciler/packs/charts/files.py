"""A chart's files: from a folder of the pack, and into and out of archives."""

import gzip
import io
import os
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document, decode, read_file

METADATA = "Chart.yaml"
MAX_FILES = 10_000
MAX_BYTES = 32 << 20
# A revision of the pack is stored in one object, in base64, and etcd takes 1.5 MiB.
MAX_COMPRESSED_BYTES = 1 << 20
_IGNORE_FILE = ".helmignore"
_ALWAYS_IGNORED = ("templates/.?*", ".git")
_SUBCHART_ARCHIVE = re.compile(r"(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz")


def chart_paths(document: Document) -> list[str]:
    """From a pack.yaml that has yet to be checked."""
    charts, paths = document.value["charts"], []
    for index, chart in enumerate(charts if isinstance(charts, list) else ()):
        if isinstance(chart, dict) and isinstance(chart.get("path"), str):
            path = PurePosixPath(chart["path"])
            is_inside = not (path.is_absolute() or ".." in path.parts or "\0" in chart["path"])
            if not is_inside or str(path) in (".", "pack.yaml"):
                message = "must be a folder or a .tgz inside the pack, such as charts/app: copy the chart in"
                raise InputError(document.problem(message, "charts", index, "path"))
            paths.append(str(path))
    return paths


def read_chart(pack_folder: Path, path: str) -> dict[str, bytes]:
    """The chart's files by their names in the pack, without those that .helmignore lists."""
    chart, root = pack_folder / path, pack_folder.resolve()
    if not chart.is_dir():
        return {path: _read(chart, root)}
    patterns = list(_ALWAYS_IGNORED)
    if os.path.lexists(ignore_file := chart / _IGNORE_FILE):
        lines = map(str.strip, decode(_read(ignore_file, root), str(ignore_file)).split("\n"))
        patterns += [line for line in lines if line and not line.startswith("#")]
    files, size = {}, 0
    for count, file in enumerate(_entries(chart, chart, root, patterns), 1):
        if not file.is_dir():
            files[f"{path}/{file.relative_to(chart).as_posix()}"] = data = _read(file, root)
            size += len(data)
        _require_within_limits(count, size, str(chart))
    return files


def _entries(folder: Path, chart: Path, root: Path, patterns: list[str]) -> Iterator[Path]:
    _require_inside(folder, root)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file=str(folder))) from None
    for path in entries:
        is_folder, parts = path.is_dir(), path.relative_to(chart).parts
        if any(_ignores(pattern, parts, is_folder=is_folder) for pattern in patterns):
            continue
        yield path
        if is_folder and not folder.resolve().is_relative_to(path.resolve()):
            yield from _entries(path, chart, root, patterns)


def _ignores(pattern: str, parts: tuple[str, ...], *, is_folder: bool) -> bool:
    """As in Helm, and unlike in git, `!` ignores all that does not match."""
    is_negated, pattern = pattern.startswith("!"), pattern.removeprefix("!").replace("[^", "[!")
    if pattern.endswith("/") and not is_folder:
        return is_negated
    pattern = pattern.removesuffix("/")
    globs, names = pattern.removeprefix("/").split("/"), parts if "/" in pattern else parts[-1:]
    return is_negated != (len(globs) == len(names) and all(map(fnmatchcase, names, globs)))


def _read(file: Path, root: Path) -> bytes:
    _require_inside(file, root)
    if not file.is_file():
        message = "is missing, or is no ordinary file: a chart is a folder or a .tgz in the pack"
        raise InputError(Problem(message, file=str(file)))
    return read_file(file, str(file))


def _require_inside(path: Path, root: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise InputError(Problem("is a link that leaves the pack: copy the file in", file=str(path)))


def _require_within_limits(count: int, size: int, label: str) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        message = f"a chart may hold at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB"
        raise InputError(Problem(f"{message}: list what it does not need in {_IGNORE_FILE}", file=label))


def require_storable(files: Mapping[str, bytes], label: str) -> None:
    is_small = sum(len(name) + len(data) for name, data in files.items()) < MAX_COMPRESSED_BYTES // 2
    if not is_small and len(to_archive(files)) > MAX_COMPRESSED_BYTES:
        message = f"a pack's charts may hold at most {MAX_COMPRESSED_BYTES >> 20} MiB when compressed"
        raise InputError(Problem(f"{message}: list what they do not need in {_IGNORE_FILE}", file=label))


def to_archive(files: Mapping[str, bytes], level: int = 6) -> bytes:
    """A .tgz with the files in one folder, which is how Helm packages a chart."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(f"chart/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), level, mtime=0)


def from_archive(data: bytes, label: str) -> dict[str, bytes]:
    """Nothing is written to disk, so a member's name can do no harm."""
    files, size = {}, 0
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            # Twice the limit leaves room for the headers of as many files as are allowed.
            plain = stream.read(2 * MAX_BYTES + 1)
        _require_within_limits(0, len(plain) - MAX_BYTES, label)
        with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                size += member.size
                _require_within_limits(count, size, label)
                if member.isfile() and (content := archive.extractfile(member)):
                    files["/".join(PurePosixPath(member.name.replace("\\", "/")).parts[1:])] = content.read()
    except (OSError, EOFError, zlib.error, tarfile.TarError):
        message = "is not a whole .tgz: get it again with helm pull or helm package"
        raise InputError(Problem(message, file=label)) from None
    return files


def with_subcharts_unpacked(files: Mapping[str, bytes], label: str) -> dict[str, bytes]:
    unpacked, pending, size = {}, list(files.items()), 0
    for name, data in pending:
        size += len(data)
        _require_within_limits(len(pending), size, label)
        if _SUBCHART_ARCHIVE.fullmatch(name):
            inner = from_archive(data, f"{label}/{name}")
            # Helm takes anything that is named *.tgz for an archive.
            pending += [(f"{name.removesuffix('.tgz')}-tgz/{key}", value) for key, value in inner.items()]
        else:
            unpacked[name] = data
    return unpacked
