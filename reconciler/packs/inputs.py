"""Finds the resources in the files, folders and streams that a command was given."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.driver import Resource
from reconciler.manifests.documents import Document, parse_documents, read_file, read_stream
from reconciler.manifests.objects import Json, ObjectId, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit, find_pack

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Found:
    resource: Resource
    pack: Pack
    document: Document

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.resource.manifest)


def read_path(path: str, problems: list[Problem]) -> list[Document]:
    """In a folder, YAML that is no manifest is passed over. In a file that was named, it is an error."""
    is_folder = Path(path).is_dir()
    documents: list[Document] = []
    for file in _files_in(Path(path)) if is_folder else [Path(path)]:
        label = "<stdin>" if path == STDIN else str(file)
        try:
            data = read_stream(sys.stdin.buffer, label) if path == STDIN else read_file(file, label)
            documents += parse_documents(data, label, problems)
        except InputError as error:
            problems += error.problems
    for document in documents:
        is_manifest = dig(document.value, "apiVersion") or dig(document.value, "kind")
        if not is_manifest and (_is_garbled_manifest(document.value) or not is_folder):
            hint = "check the space after each colon, and that comments start with #"
            problems.append(document.problem(f"not a Kubernetes object, with apiVersion and kind: {hint}"))
    return documents


def _is_garbled_manifest(value: Json) -> bool:
    texts = value if isinstance(value, dict) else [value]
    return any(isinstance(text, str) and re.search(r'apiVersion(:|"|$)', text) for text in texts)


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        # A pack's own examples are not resources to be applied.
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(parent, name, "pack.yaml").exists()
        )
        yield from (
            Path(parent, name)
            for name in sorted(files)
            if name[0] != "." and name.lower().endswith(_SUFFIXES)
        )


def find_resources(
    documents: Sequence[Document], packs: Sequence[Pack], namespace: str, problems: list[Problem]
) -> list[Found]:
    """`namespace` is for the resources that name none."""
    found: dict[ObjectId, Found] = {}
    for document in documents:
        try:
            pack = find_pack(document, packs)
        except InputError as error:
            problems += error.problems
            continue
        if pack is None:
            continue
        resource, mistakes = admit(document.value, pack)
        problems += sorted(map(document.locate, mistakes), key=lambda problem: problem.line)
        if resource is None:
            continue
        metadata = resource.manifest["metadata"] | {"namespace": resource.namespace or namespace}
        item = Found(replace(resource, manifest=resource.manifest | {"metadata": metadata}), pack, document)
        first = found.setdefault(item.id, item).document
        if first is not document and first.locate(Problem("")) != document.locate(Problem("")):
            place = first.locate(Problem(""))
            message = f"{item.id} is also defined at {place.file}:{place.line}: rename or remove one"
            problems.append(document.problem(message, "metadata", "name"))
    return list(found.values())
