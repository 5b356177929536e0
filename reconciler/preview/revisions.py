"""Compares one PATH in two revisions of a repository, environment by environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.inputs.environments import InputEnvironment, assemble, read_revisions
from reconciler.inputs.files import SUFFIXES, real
from reconciler.inputs.foreign import text_of
from reconciler.inputs.pack_set import PackSet, Side
from reconciler.inputs.parts import EnvironmentId, Part, Scope
from reconciler.inputs.resources import find_resources
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import Problem
from reconciler.packs.loader import DEFINITION
from reconciler.plan.changes import Verb
from reconciler.preview.git import BaseTree
from reconciler.preview.offline import compare_sides
from reconciler.preview.pairing import Pair, pair_up, with_paths
from reconciler.preview.report import Concern, Consequence, Environment

_NOT_READ = "has changed and names a resource, but is not read: give it, or what builds it, as a PATH"


def side_of(pack_set: PackSet, environment: InputEnvironment, namespace: str) -> Side:
    problems = list(environment.problems)
    resources = find_resources(environment.documents, pack_set.packs, namespace, problems)
    return Side(pack_set, resources, problems)


@dataclass(frozen=True)
class Revision:
    pack_set: PackSet
    scope: Scope

    def side(self, id_: EnvironmentId, parts: Sequence[Part]) -> Side:
        return side_of(self.pack_set, assemble(self.scope, id_, parts), self.scope.namespace)


def compare_path(tree: BaseTree, base: Revision, head: Revision) -> list[Environment]:
    """At least one environment. The PATH may be missing from either revision."""
    old, new = base.scope, head.scope
    present = [scope for scope in (old, new) if scope.place.exists()]
    parts = read_revisions(*present)
    old_parts, new_parts = parts[0] if old in present else [], parts[-1] if new in present else []

    def in_work_tree(path: Path) -> Path:
        start, end = (old.place, new.place) if path.is_relative_to(old.place) else (tree.root, tree.work_tree)
        return end / path.relative_to(start) if path.is_relative_to(start) else path

    def was_at(path: Path) -> Path | None:
        return in_work_tree(origin) if tree.contains(path) and (origin := tree.find(path)) else None

    old_parts = [with_paths(part, in_work_tree) for part in old_parts]
    pairs = pair_up(new, new_parts, old_parts, was_at)
    if notes := list(unread_changes(tree, old, new, [*old_parts, *new_parts])):
        pairs.setdefault(EnvironmentId(new.place), Pair()).notes += notes
    environments = [_compare_pair(id_, pair, base, head) for id_, pair in pairs.items()]
    _point_out_moves(environments)
    return [item for item in environments if item.resources or item.consequences] or [Environment(new.path)]


def _point_out_moves(environments: Sequence[Environment]) -> None:
    """The files do not always tell whether two environments are one cluster."""

    def only(verb: Verb, environment: Environment) -> list[ObjectId]:
        outermost = (item for item in environment.resources if not item.ancestors)
        return [item.id for item in outermost if {change.verb for change in item.changes} == {verb}]

    created = {id_: item.path for item in environments for id_ in only(Verb.CREATE, item)}
    for environment in environments:
        environment.consequences += [
            Consequence(
                Concern.NOTE, f"{id_} is new in {created[id_]}: if that is the same cluster, it may only move"
            )
            for id_ in only(Verb.DELETE, environment)
            if id_ in created
        ]


def _compare_pair(id_: EnvironmentId, pair: Pair, base: Revision, head: Revision) -> Environment:
    new, old = head.side(id_, pair.head), base.side(id_, [*pair.base, *pair.in_doubt, *pair.taken_over])
    notes = list(pair.notes)
    if pair.in_doubt or pair.taken_over or pair.heirs:
        shown = _ids(base.side(id_, pair.base)) - _ids(head.side(id_, pair.heirs)) | _ids(new)
        notes += [
            may_be_removed(item.id)
            for item in base.side(id_, pair.in_doubt).resources
            if item.id not in shown and not new.errors
        ]
        old = replace(old, resources=[item for item in old.resources if item.id in shown])
    return compare_sides(head.scope.name_of(id_), old, replace(new, problems=new.problems + notes))


def may_be_removed(id_: ObjectId) -> Problem:
    return Problem(f"whether {id_} is removed is unknown, as not all could be read", is_warning=True)


def _ids(side: Side) -> set[ObjectId]:
    return {item.id for item in side.resources}


def _may_lead_elsewhere(part: Part) -> bool:
    is_unbuilt = not (part.is_read or part.is_external or part.documents)
    return part.is_dead_end or (is_unbuilt and bool(part.deployer or part.starts_at_kustomization))


def unread_changes(
    tree: BaseTree, old: Scope, new: Scope, parts: Sequence[Part], read_elsewhere: Sequence[Part] = ()
) -> Iterator[Problem]:
    """Of the files under the PATH, and of all if something in it that may lead to them was not followed."""
    # Which files a --build command reads is unknown.
    if new.reader.build:
        return
    places = [(old.place, new.place)] * new.place.is_dir()
    if any(map(_may_lead_elsewhere, parts)):
        places.append((tree.root, tree.work_tree))
    read = {
        file
        for part in (*parts, *read_elsewhere)
        if part.is_read or part.documents or part.has_errors
        for file in (part.entry, *part.files)
    }
    for earlier, folder in places:
        for file in sorted(files := tree.files_under(folder) - read):
            if file.suffix.lower() not in SUFFIXES or real(file) in read:
                continue
            name = file.relative_to(folder)
            before, after = text_of(earlier / name), text_of(file)
            if before == after or not new.mentions_resources(before + after):
                continue
            if not any(
                (side / up / DEFINITION).exists() for up in name.parents for side in (earlier, folder)
            ):
                yield Problem(_NOT_READ, file=new.label(file), is_warning=True)
        read |= files
