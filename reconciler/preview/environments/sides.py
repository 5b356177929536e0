"""Loads what one environment renders from, and names its part of the report."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from reconciler.inputs.environments import InputEnvironment, assemble, by_environment, read_revisions
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet, Side
from reconciler.inputs.parts import Part, Scope
from reconciler.manifests.problems import Problem, raise_errors
from reconciler.packs.settings import load_settings
from reconciler.preview.base import DiffRequest
from reconciler.preview.environments.file import Entry
from reconciler.preview.git import BaseTree
from reconciler.preview.pairing import gaps_in, with_paths
from reconciler.preview.report import Environment, from_problems
from reconciler.preview.revisions import may_be_removed, side_of

_Read = tuple[Scope, list[Part]]


def own_pack_set(entry: Entry, request: DiffRequest, shared: PackSet) -> PackSet:
    """The entry's values go over those of `--values`. Raises InputError, also if a path is missing."""
    raise_errors(
        entry.problem(f"{path} does not exist: correct it, or remove it from this file", at)
        for at, path in entry.files()
        if not os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)
    )
    return replace(shared, settings=load_settings(*request.values_files, *entry.values))


def scopes_of(entry: Entry, reader: DocumentReader, pack_set: PackSet, namespace: str) -> list[Scope]:
    return [Scope(reader, path, pack_set.packs, namespace) for path in dict.fromkeys(entry.path_arguments)]


def read_side(pack_set: PackSet, scopes: Sequence[Scope], *, is_live: bool = False) -> Side:
    return _as_one(pack_set, [(scope, read_revisions(scope)[0]) for scope in scopes], is_live=is_live)


def read_sides(
    tree: BaseTree, base: PackSet, old_scopes: Sequence[Scope], head: PackSet, new_scopes: Sequence[Scope]
) -> tuple[Side, Side]:
    """Leaves out of the base what may be in something that could not be read now."""

    def moved(path: Path) -> Path:
        return tree.work_tree / path.relative_to(tree.root) if path.is_relative_to(tree.root) else path

    unpaired = {moved(scope.place): scope for scope in old_scopes}
    old: list[_Read] = []
    new: list[_Read] = []
    for scope in new_scopes:
        earlier = unpaired.pop(scope.place, None)
        scopes = [scope, earlier] if earlier else [scope]
        new_read, *old_reads = zip(scopes, read_revisions(*scopes), strict=True)
        new.append(new_read)
        old += old_reads
    old += [(scope, read_revisions(scope)[0]) for scope in unpaired.values()]
    before, after = _as_one(base, old), _as_one(head, new)
    old_parts = [with_paths(part, moved) for _, parts in old for part in parts]
    if after.errors or not gaps_in([part for _, parts in new for part in parts], old_parts):
        return before, after
    kept = {item.id for item in after.resources}
    notes = [may_be_removed(item.id) for item in before.resources if item.id not in kept]
    return (
        replace(before, resources=[item for item in before.resources if item.id in kept]),
        replace(after, problems=after.problems + notes),
    )


def _as_one(pack_set: PackSet, reads: Sequence[_Read], *, is_live: bool = False) -> Side:
    """The paths go to one cluster, so a resource may move from one to another."""
    whole = InputEnvironment("")
    for scope, parts in reads:
        for id_, members in by_environment(parts).items():
            files = assemble(scope, id_, members, is_live=is_live)
            whole.documents += files.documents
            whole.problems += files.problems
    return side_of(pack_set, whole, reads[0][0].namespace) if reads else Side(pack_set)


def named(entry: Entry, environment: Environment) -> Environment:
    paths = entry.path_arguments
    return replace(environment, name=entry.name, path=paths[0], further_paths=tuple(paths[1:]))


def not_previewed(problems: Iterable[Problem]) -> Environment:
    return Environment("", consequences=from_problems(problems), is_previewed=False)
