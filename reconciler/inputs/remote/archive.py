"""Packs as one tar archive, which is what a registry and the cache hold.

It is not compressed: zlib's builds differ in their output, and the digest must be the same on every machine.
"""

import io
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import decode, read_file
from reconciler.packs.fetched import FetchedFolder
from reconciler.packs.loader import find_packs, no_packs_in, read_files, require_inside
from reconciler.packs.pack import Pack

MAX_ARCHIVE_BYTES = 32 << 20
MAX_FILES = 10_000
TOO_LARGE = f"is larger than {MAX_ARCHIVE_BYTES >> 20} MiB or {MAX_FILES:,} files: split it"


class Snapshot(NamedTuple):
    """What a source holds at one revision."""

    # A commit, or a manifest's digest.
    revision: str
    archive: bytes


def files_to_ship(folder: Path, pack: Pack) -> dict[str, bytes]:
    """The files of the folder's pack, and its examples for `lint` and `test`.

    Text has the line ends that the loader gives it, so a checkout on Windows makes the same archive.
    """
    files = {
        name: _plain_text(data, folder / name) if name in pack.texts else data
        for name, data in read_files(folder).items()
    }
    for path in (folder / "examples").glob("[!.]*"):
        if path.suffix in (".yaml", ".yml", ".txt") and path.is_file():
            require_inside(path, folder.resolve())
            files[f"examples/{path.name}"] = _plain_text(read_file(path, str(path)), path)
    return files


def _plain_text(data: bytes, file: Path) -> bytes:
    """Keeps the rare file that would be read differently after a second decoding."""
    text = decode(data, str(file))
    return text.encode() if decode(text.encode(), str(file)) == text else data


def build_archive(files: Mapping[str, bytes], label: str) -> bytes:
    """Depends on the files' names and contents alone."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for name, data in sorted(files.items()):
            if not _is_plain_path(name):
                raise InputError(Problem(f'cannot hold a file named "{name}": rename it', file=label))
            member = tarfile.TarInfo(name)  # its time and owner are 0, and its mode is 644
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    if buffer.tell() > MAX_ARCHIVE_BYTES or len(files) > MAX_FILES:
        raise InputError(Problem(TOO_LARGE, file=label))
    return buffer.getvalue()


def unpack(archive: bytes, folder: Path, address: str) -> list[FetchedFolder]:
    """Writes the archive into an empty folder, and returns the packs in it: at least one."""
    try:
        for name, data in _files_in(archive, address).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:  # on some file systems, two names are one file
                file.write(data)
    except OSError as error:
        raise InputError(Problem(f"cannot be unpacked: {error.strerror}", file=address)) from None
    packs = list(map(FetchedFolder, find_packs(folder)))
    if not packs:
        raise InputError(Problem(no_packs_in(folder).message, file=address))
    for pack in packs:
        pack.address = address if pack == folder else f"{address}/{pack.name}"
    return packs


def _files_in(archive: bytes, address: str) -> dict[str, bytes]:
    def refused(why: str) -> InputError:
        return InputError(Problem(f"its archive {why}", file=address))

    files: dict[str, bytes] = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", encoding="utf-8") as members:
            for count, member in enumerate(members, start=1):
                name = member.name[:200]
                if count > MAX_FILES:
                    raise refused(TOO_LARGE)
                if not _is_plain_path(member.name):
                    raise refused(f'has the path "{name}", which may leave it: make it with reconciler push')
                if member.isdir():
                    continue
                # A sparse file can be far larger than its archive.
                if not member.isfile() or member.issparse() or member.name in files:
                    raise refused(f'has "{name}" as a link, a special file or twice: use reconciler push')
                files[member.name] = archive[member.offset_data : member.offset_data + member.size]
    except (tarfile.TarError, ValueError, OverflowError, RecursionError):
        raise refused("is not a whole, uncompressed tar archive: make it with reconciler push") from None
    return files


def _is_plain_path(name: str) -> bool:
    """Also on Windows, where a backslash separates folders and `C:` starts anew."""
    steps = name.split("/")
    return len(steps) <= 100 and all(
        step not in ("", ".", "..") and step[1:2] != ":" and not {"\\", "\0"} & set(step) for step in steps
    )
