"""Reads the documents of a PATH: a file, a folder, a kustomization, stdin, or what a command prints.

`DocumentReader` takes a PATH literally, as the loop's sources must. Previews go further, in `environments`.
"""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from reconciler.inputs import unread
from reconciler.manifests.objects import Json, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document, parse_documents, read_file, read_stream

STDIN = "-"
MAX_BUILD_SECONDS = 300
SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_NAMES_SHOWN = 5


class DocumentReader(NamedTuple):
    # A shell command that prints a PATH's manifests. `{}` stands for the PATH.
    build: str | None = None
    # What paths are relative to, and where commands run.
    folder: Path = Path()

    def read(self, path: str, problems: list[Problem]) -> list[Document]:
        is_folder = (self.folder / path).is_dir()
        return [
            document
            for label, data in self.contents(path, problems)
            for document in parse_manifests(data, label, problems, is_in_folder=is_folder)
        ]

    def contents(self, path: str, problems: list[Problem]) -> Iterator[tuple[str, bytes]]:
        """The name and the bytes of each file, one at a time."""
        try:
            sources = list(self._sources(path, problems))
        except InputError as error:
            problems += error.problems
            return
        for label, source in sources:
            try:
                data = source if isinstance(source, bytes) else read_file(source, label)
            except InputError as error:
                problems += error.problems
                continue
            if data.startswith(unread.LFS_POINTER.encode()):
                problems.append(Problem(unread.IS_LFS_POINTER, file=label, is_warning=True))
            yield label, data

    def _sources(self, path: str, problems: list[Problem]) -> Iterator[tuple[str, bytes | Path]]:
        place = self.folder / path
        if path == STDIN:
            yield "<stdin>", read_stream(sys.stdin.buffer, "<stdin>")
        elif self.build:
            yield self._output_of(self.build.replace("{}", shlex.quote(path)), path)
        elif place.name in KUSTOMIZATIONS and place.is_file():
            yield self._output_of([*kustomize_command(path), str(place.parent.absolute())], path)
        elif is_kustomization(place):
            yield self._output_of([*kustomize_command(path), str(place.absolute())], path)
        elif place.is_dir():
            listing = list_folder(place, path)
            if names := [str(path / folder.relative_to(place)) for folder in listing.kustomizations]:
                more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
                message = f"holds kustomizations: name one to build, of {', '.join(names[:_NAMES_SHOWN])}"
                raise InputError(Problem(message + more, file=path))
            problems += listing.unread.values()
            yield from ((str(path / file.relative_to(place)), file) for file in listing.manifests)
        else:
            yield path, place

    def _output_of(self, command: str | list[str], path: str) -> tuple[str, bytes]:
        return f"{path} (built)", run_build(command, path, self.folder)


def run_build(
    command: str | list[str],
    label: str,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    stderr: IO[bytes] | None = None,
) -> bytes:
    """What the command prints. Its stderr stays out of reports, as it may quote a Secret."""
    import subprocess  # slow to import, and plain files do not need it

    name = "the --build command" if isinstance(command, str) else "kustomize"
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(
                command,
                shell=isinstance(command, str),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=stderr,
                timeout=MAX_BUILD_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            raise InputError(Problem(f"{name} took more than {MAX_BUILD_SECONDS} s", file=label)) from None
        if status:
            raise InputError(
                Problem(f"{name} failed with status {status}: see its message on stderr", file=label)
            )
        output.seek(0)
        return read_stream(output, label)


def parse_manifests(
    data: bytes, label: str, problems: list[Problem], *, is_in_folder: bool
) -> Iterator[Document]:
    """Parses a file. YAML that is not a manifest is an error, except in a folder's files."""
    try:
        for document in parse_documents(data, label, problems):
            is_manifest = dig(document.value, "apiVersion") or dig(document.value, "kind")
            if not is_manifest and (_is_garbled_manifest(document.value) or not is_in_folder):
                hint = "check the space after each colon, and that comments start with #"
                problems.append(
                    document.problem(f"not a Kubernetes object, with apiVersion and kind: {hint}")
                )
            yield document
    except InputError as error:
        problems += error.problems


def kustomize_command(path: str) -> list[str]:
    for command in (["kustomize", "build"], ["kubectl", "kustomize"]):
        if shutil.which(command[0]):
            return command
    raise InputError(Problem("is a kustomization: install kustomize or kubectl to build it", file=path))


def kustomization_file(folder: Path) -> Path | None:
    # Unlike Path.is_file, this takes a name that is too long for one that is not there.
    return next((folder / name for name in KUSTOMIZATIONS if os.path.isfile(folder / name)), None)  # noqa: PTH113


def is_kustomization(folder: Path) -> bool:
    return kustomization_file(folder) is not None


def real(path: Path) -> Path:
    """Unlike Path.resolve, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


@dataclass
class Listing:
    """What is in a folder, at any depth, apart from hidden names and packs."""

    manifests: list[Path] = field(default_factory=list)
    kustomizations: list[Path] = field(default_factory=list)
    # Files of other types, and folders.
    others: list[Path] = field(default_factory=list)
    # A warning for each path that may hide manifests.
    unread: dict[Path, Problem] = field(default_factory=dict)


def list_folder(folder: Path, label: str, links_within: Path | None = None) -> Listing:
    """Follows the links to folders that are inside `links_within`. It lists each folder once."""
    listing = Listing()
    read_folders: set[str] = set()
    try:
        _list_tree(folder, listing, read_folders)
        # Following a link adds to `others`, so this loop also reaches the links behind it.
        for path in listing.others:
            if links_within and _leads_to_more(path, real(folder), links_within):
                _list_tree(path, listing, read_folders)
            if problem := unread.unread_entry(path, str(label / path.relative_to(folder)), read_folders):
                listing.unread[path] = problem
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file=error.filename)) from None
    return listing


def _leads_to_more(path: Path, start: Path, boundary: Path) -> bool:
    """A link to a folder above the start would bring in the whole repository."""
    if not (path.is_symlink() and path.is_dir()):
        return False
    return real(path).is_relative_to(boundary) and not start.is_relative_to(real(path))


def _list_tree(folder: Path, listing: Listing, read_folders: set[str]) -> None:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        if os.path.realpath(parent) in read_folders:
            folders.clear()
            continue
        read_folders.add(os.path.realpath(parent))
        if is_kustomization(Path(parent)):
            listing.kustomizations.append(Path(parent))
        # A pack's own examples are not resources to be applied.
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(parent, name, "pack.yaml").exists()
        )
        # In a pack that is the PATH itself, the charts are templates.
        if (folder / "pack.yaml").exists():
            folders[:] = [name for name in folders if not Path(parent, name, "Chart.yaml").exists()]
        listing.others += [Path(parent, name) for name in folders]
        for name in sorted(files):
            if name[0] != ".":
                is_manifest = name.lower().endswith(SUFFIXES)
                (listing.manifests if is_manifest else listing.others).append(Path(parent, name))


def _is_garbled_manifest(value: Json) -> bool:
    texts = value if isinstance(value, dict) else [value]
    return any(isinstance(text, str) and re.search(r'apiVersion(:|"|$)', text) for text in texts)
