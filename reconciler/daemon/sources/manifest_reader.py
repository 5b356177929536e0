"""Reads a source's manifests. A repository may hold thousands of other kinds, so those are not kept."""

import hashlib
from dataclasses import replace
from pathlib import Path

from reconciler.daemon.sources.content import Manifests
from reconciler.inputs.files import DocumentReader, is_kustomization, parse_manifests
from reconciler.manifests.objects import Kind, dig
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import is_builtin

_NOTHING = Manifests()


class ManifestReader:
    """Parses a file again only when its bytes or the served kinds have changed."""

    def __init__(self) -> None:
        self._kinds: frozenset[Kind] = frozenset()
        self._parsed: dict[tuple[str, bytes], Manifests] = {}

    def read(self, base: Path, path: str, kinds: frozenset[Kind], prefix: str) -> Manifests:
        """Messages name a file by `prefix` and its path from `base`."""
        earlier = self._parsed if kinds == self._kinds else {}
        parsed: dict[tuple[str, bytes], Manifests] = {}
        unread: list[Problem] = []
        is_built, is_folder = is_kustomization(base / path), (base / path).is_dir()
        for file, data in DocumentReader(folder=base).contents(path, unread):
            if not (data or is_built):
                # A file is empty for a while when a program's output is redirected into it.
                unread.append(Problem("is empty: fill or remove it", file=file))
            key = (prefix + file, hashlib.sha256(data).digest())
            parsed[key] = earlier.get(key) or _parse(data, prefix + file, kinds, is_in_folder=is_folder)
        self._kinds, self._parsed = kinds, parsed
        # What a preview only warns of is an error here, as pruning would take it for removed.
        errors = [replace(item, file=prefix + item.file, is_warning=False) for item in unread]
        return Manifests(
            [document for item in parsed.values() for document in item.documents],
            {name: file for item in parsed.values() for name, file in item.unknown_names.items()},
            errors + [problem for item in parsed.values() for problem in item.problems],
        )


def _parse(data: bytes, file: str, kinds: frozenset[Kind], *, is_in_folder: bool) -> Manifests:
    groups, kind_names = {kind.group for kind in kinds}, {kind.name for kind in kinds}
    documents, unknown_names = [], {}
    problems: list[Problem] = []
    for document in parse_manifests(data, file, problems, is_in_folder=is_in_folder):
        kind = Kind(str(dig(document.value, "apiVersion")), str(dig(document.value, "kind")))
        name = dig(document.value, "metadata", "name")
        # A near miss is kept too, to be reported as a typo.
        if kind.api_version.partition("/")[0] in groups or (kind.name in kind_names and not is_builtin(kind)):
            documents.append(document)
        if isinstance(name, str) and kind not in kinds and not is_builtin(kind):
            unknown_names[name] = file
    return (
        Manifests(documents, unknown_names, problems) if documents or unknown_names or problems else _NOTHING
    )
