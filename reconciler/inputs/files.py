"""Reads the documents of a PATH: a file, a folder, a kustomization, stdin, or what a command prints."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reconciler.inputs import unread
from reconciler.manifests.objects import Json, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document, parse_documents, read_file, read_stream

STDIN = "-"
MAX_BUILD_SECONDS = 300
_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


@dataclass(frozen=True)
class DocumentReader:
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
        elif place.name in _KUSTOMIZATIONS and place.is_file():
            yield self._output_of([*_kustomize(path), str(place.parent.absolute())], path)
        elif is_kustomization(place):
            yield self._output_of([*_kustomize(path), str(place.absolute())], path)
        elif place.is_dir():
            yield from (
                (str(path / file.relative_to(place)), file) for file in _files_in(place, path, problems)
            )
        else:
            yield path, place

    def _output_of(self, command: str | list[str], path: str) -> tuple[str, bytes]:
        """The command's own stderr passes through, and stays out of reports: it may quote a Secret."""
        name = "the --build command" if isinstance(command, str) else "kustomize"
        with tempfile.TemporaryFile() as output:
            try:
                status = subprocess.run(
                    command,
                    shell=isinstance(command, str),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    timeout=MAX_BUILD_SECONDS,
                ).returncode
            except subprocess.TimeoutExpired:
                raise InputError(Problem(f"{name} took more than {MAX_BUILD_SECONDS} s", file=path)) from None
            if status:
                raise InputError(
                    Problem(f"{name} failed with status {status}: see its message on stderr", file=path)
                )
            output.seek(0)
            return f"{path} (built)", read_stream(output, path)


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


def _kustomize(path: str) -> list[str]:
    for command in (["kustomize", "build"], ["kubectl", "kustomize"]):
        if shutil.which(command[0]):
            return command
    raise InputError(Problem("is a kustomization: install kustomize or kubectl to build it", file=path))


def is_kustomization(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _KUSTOMIZATIONS)


def _files_in(folder: Path, label: str, problems: list[Problem]) -> list[Path]:
    manifests: list[Path] = []
    others: list[Path] = []
    read_folders: set[str] = set()
    kustomizations: list[str] = []

    def refuse(error: OSError) -> None:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file=error.filename))

    for parent, folders, files in os.walk(folder, onerror=refuse):
        if is_kustomization(Path(parent)):
            kustomizations.append(str(label / Path(parent).relative_to(folder)))
        # A pack's own examples are not resources to be applied.
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(parent, name, "pack.yaml").exists()
        )
        read_folders.add(os.path.realpath(parent))
        others += [Path(parent, name) for name in folders]
        for name in sorted(files):
            if name[0] != ".":
                (manifests if name.lower().endswith(_SUFFIXES) else others).append(Path(parent, name))
    if kustomizations:
        raise InputError(
            Problem(f"holds kustomizations: name those to build, of {', '.join(kustomizations)}", file=label)
        )
    try:
        for path in others:
            if problem := unread.unread_entry(path, str(label / path.relative_to(folder)), read_folders):
                problems.append(problem)
    except OSError as error:
        refuse(error)
    return manifests


def _is_garbled_manifest(value: Json) -> bool:
    texts = value if isinstance(value, dict) else [value]
    return any(isinstance(text, str) and re.search(r'apiVersion(:|"|$)', text) for text in texts)
