"""Loads what one environment renders from, and names its part of the report."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reconciler.inputs.environments import InputEnvironment, assemble, by_environment, read_revisions
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet, Side
from reconciler.inputs.parts import Part, Scope
from reconciler.manifests.objects import Json, dig
from reconciler.manifests.problems import Problem, raise_errors
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.loader import load_packs
from reconciler.packs.settings import load_settings
from reconciler.preview.base import DiffRequest
from reconciler.preview.environments.file import Entry
from reconciler.preview.git import BaseTree
from reconciler.preview.pairing import (
    excusing_old_errors,
    gaps_in,
    left_out,
    newly_read,
    with_paths,
    without_orphans,
)
from reconciler.preview.report import Environment, from_problems
from reconciler.preview.revisions import may_be_removed, side_of

Read = tuple[Scope, list[Part]]


def own_pack_set(entry: Entry, request: DiffRequest, shared: PackSet) -> PackSet:
    """The entry's values go over those of `--values`, and its packs take the place of `--packs`.

    Raises InputError, also if a path is missing.
    """
    raise_errors(
        entry.problem(f"{path} does not exist: correct it, or remove it from this file", at)
        for at, path in entry.files()
        if not os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)
    )
    if entry.packs:
        packs, problems = load_packs(request.own_packs.folders(entry))
        raise_errors(problems)
        shared = replace(shared, packs=packs)
    return replace(shared, settings=load_settings(*request.values_files, *entry.values))


def scopes_of(entry: Entry, reader: DocumentReader, pack_set: PackSet, namespace: str) -> list[Scope]:
    return [Scope(reader, path, pack_set.packs, namespace) for path in dict.fromkeys(entry.path_arguments)]


def read_all(scopes: Sequence[Scope]) -> list[Read]:
    return [(scope, read_revisions(scope)[0]) for scope in scopes]


def by_cluster(*revisions: Sequence[Read]) -> dict[str, list[list[Read]]]:
    """Deployers may send resources to several clusters, which can share names. One alone has no label."""
    pairs = ((scope, part) for reads in revisions for scope, parts in reads for part in parts)
    holders = [part for scope, part in pairs if scope.holds_resources(part)]
    if len({part.cluster for part in holders if part.deployer}) < 2:
        return {"": list(map(list, revisions))}
    clusters = {part.cluster for part in holders}

    def of(cluster: str, parts: list[Part]) -> list[Part]:
        # What could not be read may be meant for any of them.
        return [
            part
            for part in parts
            if part.cluster == cluster
            or (part.cluster not in clusters and (part.problems or not part.is_read))
        ]

    return {
        cluster: [[(scope, of(cluster, parts)) for scope, parts in reads] for reads in revisions]
        for cluster in sorted(clusters)
    }


@dataclass
class BothRevisions:
    """What an environment's paths hold. The base's parts have the work tree's paths."""

    old: list[Read] = field(default_factory=list)
    new: list[Read] = field(default_factory=list)
    # The paths that both have, in the base and now.
    paired: list[tuple[Scope, Scope]] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    @classmethod
    def read(cls, tree: BaseTree, old_scopes: Sequence[Scope], new_scopes: Sequence[Scope]) -> Self:
        def moved(path: Path) -> Path:
            return tree.work_tree / path.relative_to(tree.root) if path.is_relative_to(tree.root) else path

        def in_work_tree(parts: list[Part]) -> list[Part]:
            return [with_paths(part, moved) for part in parts]

        result, unpaired = cls(), {moved(scope.place): scope for scope in old_scopes}
        for scope in new_scopes:
            if not (earlier := unpaired.pop(scope.place, None)):
                result.new += read_all([scope])
                continue
            head, base = read_revisions(scope, earlier)
            head, base = excusing_old_errors(head, in_work_tree(base))
            head, orphans = without_orphans(head, base)
            result.notes += left_out(scope, orphans) if not gaps_in(head, base) else ()
            result.notes += (note for _, note in newly_read(scope, head, base))
            result.new.append((scope, head))
            result.old.append((earlier, base))
            result.paired.append((earlier, scope))
        result.old += [(scope, in_work_tree(parts)) for scope, parts in read_all(list(unpaired.values()))]
        return result

    @property
    def parts(self) -> list[Part]:
        return _parts_in([*self.old, *self.new])

    def sides(self, base: PackSet, head: PackSet) -> Iterator[tuple[str, Side, Side]]:
        """For each cluster. Leaves out of the base what may be in something that could not be read now."""
        has_gaps = bool(gaps_in(_parts_in(self.new), _parts_in(self.old)))
        for cluster, (old, new) in by_cluster(self.old, self.new).items():
            before, after, notes = as_one(base, old), as_one(head, new), list(self.notes)
            if has_gaps and not after.errors:
                kept = {item.id for item in after.resources}
                notes += [may_be_removed(item.id) for item in before.resources if item.id not in kept]
                before = replace(before, resources=[item for item in before.resources if item.id in kept])
            yield cluster, before, replace(after, problems=after.problems + notes)


def _parts_in(reads: Sequence[Read]) -> list[Part]:
    return [part for _, parts in reads for part in parts]


def as_one(pack_set: PackSet, reads: Sequence[Read], *, is_live: bool = False) -> Side:
    """The paths go to one cluster, so a resource may move from one to another."""
    whole = InputEnvironment("")
    for scope, parts in reads:
        for id_, members in by_environment(parts).items():
            files = assemble(scope, id_, members, is_live=is_live)
            whole.documents += files.documents
            whole.problems += files.problems
    if not reads:
        return Side(pack_set)
    whole.problems += _deployed_differently(whole.documents, reads[0][0])
    return side_of(pack_set, whole, reads[0][0].namespace)


def _deployed_differently(documents: Sequence[Document], scope: Scope) -> Iterator[Problem]:
    """A file that is read twice counts once, which would hide what a second Kustomization makes of it."""
    first: dict[tuple[Problem, str], Json] = {}
    for document in (item for item in documents if scope.pack_of(item.value)):
        place = [dig(document.value, "metadata", key) for key in ("namespace", "name")]
        problem = document.problem(
            "is deployed twice with different values: give one cluster's folder as the path"
        )
        if first.setdefault((problem, str(place)), document.value) != document.value:
            yield problem


def named(entry: Entry, environment: Environment, cluster: str = "") -> Environment:
    paths, name = entry.path_arguments, entry.name + f" ({cluster})" * bool(cluster)
    return replace(environment, name=name, path=paths[0], further_paths=tuple(paths[1:]))


def not_previewed(problems: Iterable[Problem]) -> Environment:
    return Environment("", consequences=from_problems(problems), is_previewed=False)
