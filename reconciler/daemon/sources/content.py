"""Reads the packs and the resources that the sources hold now."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.inputs.files import DocumentReader, files_in, is_kustomization
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.loader import DEFINITION, load_packs
from reconciler.packs.pack import Pack


@dataclass(frozen=True)
class Content:
    packs: Sequence[Pack] = ()
    # With any, a pack that is missing may only have failed to load.
    pack_problems: Sequence[Problem] = ()
    documents: Sequence[Document] = ()
    # With any, a resource that is missing may only have failed to be read.
    document_problems: Sequence[Problem] = ()
    commit: str | None = None
    # Why a newer commit may have been missed.
    remote_problem: Problem | None = None

    @property
    def problems(self) -> list[Problem]:
        found = [*self.pack_problems, *self.document_problems, *filter(None, [self.remote_problem])]
        return list(dict.fromkeys(found))

    def fingerprint(self) -> list[object]:
        values = [document.value for document in self.documents]
        return [[pack.digest for pack in self.packs], values, self.problems, self.commit]


def from_folders(pack_folders: Sequence[Path], resources: Path | None) -> Content:
    content = Content(*load_packs(pack_folders))
    if resources is None:
        return content
    # Under this name, a mounted ConfigMap shows all its files, in one version.
    if (resources / "..data").is_dir():
        return _with_documents(content, resources / "..data", ".")
    return _with_documents(content, Path(), str(resources))


def from_checkout(pack_folders: Sequence[Path], root: Path, path: str, commit: str) -> Content:
    unusable = (
        [] if (root / path).is_dir() else [Problem("is not a folder of this commit: check --path", file=path)]
    )
    if unusable := unusable or list(_links_that_leave(root, root / path)):
        return Content(pack_problems=unusable, document_problems=unusable, commit=commit)
    own = sorted(
        file.parent
        for file in (root / path).rglob(DEFINITION)
        if not any(part.startswith(".") for part in file.relative_to(root / path).parts)
    )
    content = Content(*load_packs([*pack_folders, *own], inside=root), commit=commit)
    return content if root / path in own else _with_documents(content, root, path)


def _links_that_leave(root: Path, folder: Path) -> Iterator[Problem]:
    """A commit must not be able to read this machine's files."""
    for path in (folder, *folder.rglob("*")):
        if not Path(os.path.realpath(path)).is_relative_to(root):
            yield Problem("is a link that leaves the repository: remove it", file=str(path.relative_to(root)))
            return


def _with_documents(content: Content, base: Path, path: str) -> Content:
    problems: list[Problem] = []
    documents = DocumentReader(folder=base).read(path, problems)
    if not problems and not is_kustomization(base / path):
        try:
            # A file is empty for a while when a program's output is redirected into it.
            empty = [file for file in files_in(base / path, path) if not file.stat().st_size]
            problems += [
                Problem(
                    "is empty: fill or remove it", file=str(file.relative_to(base) if base.parts else file)
                )
                for file in empty
            ]
        except (InputError, OSError):
            problems.append(Problem("changed while it was read", file=path))
    return replace(content, documents=documents, document_problems=problems)
