"""Compares each environment with a git revision, or with other packs."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.parts import Scope
from reconciler.manifests.problems import InputError, raise_errors
from reconciler.packs.loader import load_packs
from reconciler.packs.settings import load_settings
from reconciler.preview import base
from reconciler.preview.base import DiffRequest
from reconciler.preview.environments.file import Entry, read_environments
from reconciler.preview.environments.pairing import in_work_tree, pair
from reconciler.preview.environments.sides import (
    BothRevisions,
    as_one,
    by_cluster,
    named,
    not_previewed,
    own_pack_set,
    read_all,
    scopes_of,
)
from reconciler.preview.git import BaseTree
from reconciler.preview.offline import broken_base, compare_sides
from reconciler.preview.pack_changes import compare_packs
from reconciler.preview.report import Concern, Consequence, Environment, Report, from_problems
from reconciler.preview.revisions import unread_changes

# What an environment rendered from in the base.
_Base = tuple[PackSet, list[Scope]]


def against_packs(file: Path, request: DiffRequest, shared: PackSet) -> Report:
    entries = read_environments(file, str(file))
    report = base.against_packs(request, _in_use(shared, request, entries))
    old_packs, _ = load_packs(request.base_pack_folders)

    def compare(entry: Entry) -> list[Environment]:
        try:
            head = own_pack_set(entry, request, shared)
        except InputError as error:
            return [named(entry, not_previewed(error.problems))]
        old = replace(head, packs=old_packs, checks_objects=False)
        reads = (read_all(scopes_of(entry, request.reader, side, request.namespace)) for side in (old, head))
        notes = list(compare_packs(old_packs, head.packs)) if entry.packs else []
        return [
            named(entry, _with(notes, compare_sides("", as_one(old, before), as_one(head, after))), cluster)
            for cluster, (before, after) in by_cluster(*reads).items()
        ]

    return replace(report, environments=[item for entry in entries for item in compare(entry)])


def against_revision(ref: str, file: Path, request: DiffRequest, shared: PackSet) -> Report:
    entries = read_environments(file, str(file))
    with tempfile.TemporaryDirectory(prefix="reconciler-") as scratch:
        tree = BaseTree(ref, file, Path(scratch).resolve())
        report = Report(f"{ref} at {tree.commit[:12]}")
        # Values are loaded for each environment.
        old = base.base_pack_set(
            tree, replace(request, values_files=()), _in_use(shared, request, entries), report
        )
        revisions, pairing = _Revisions(tree, request, old, shared), pair(tree, file, entries)
        report.consequences += [_note(pairing.remark)] if pairing.remark else []
        for entry in entries:
            report.environments += revisions.compare(pairing.earlier.get(entry.name), entry)
        for entry in pairing.removed:
            report.environments += revisions.compare_removed(entry, entries)
        report.consequences += revisions.unread_changes()
        return report


def _in_use(shared: PackSet, request: DiffRequest, entries: Sequence[Entry]) -> PackSet:
    """If every environment has its own packs, the shared ones are no change from --base-packs."""
    if request.base_pack_folders and all(entry.packs for entry in entries):
        return replace(shared, packs=load_packs(request.base_pack_folders)[0])
    return shared


def _with(notes: list[Consequence], environment: Environment) -> Environment:
    return replace(environment, consequences=environment.consequences + notes)


def _note(message: str) -> Consequence:
    return Consequence(Concern.NOTE, message)


def _changes_of_the_entry(old: Entry | None, new: Entry) -> Iterator[Consequence]:
    if old is None:
        yield _note("the environment is new, so all its objects are shown as new")
        return
    if old.name != new.name:
        yield _note(f'the environment was called "{old.name}"')
    if old.context and new.context and old.context != new.context:
        yield _note(
            f'its context changes from "{old.context}" to "{new.context}": '
            "if that is another cluster, only --live shows what changes there"
        )


@dataclass(frozen=True)
class _Revisions:
    tree: BaseTree
    request: DiffRequest
    base: PackSet
    head: PackSet
    _read: list[BothRevisions] = field(default_factory=list)

    def unread_changes(self) -> list[Consequence]:
        """Of those that none of the environments compared so far has read."""
        everything = [part for files in self._read for part in files.parts]
        return from_problems(
            problem
            for files in self._read
            for old, new in files.paired
            for problem in unread_changes(self.tree, old, new, files.parts, everything)
        )

    def compare(self, old: Entry | None, new: Entry) -> list[Environment]:
        try:
            head = own_pack_set(new, self.request, self.head)
            raise_errors(
                new.problem(f"{path} is outside the git repository: move it there", at)
                for at, path in new.files()
                if not self.tree.contains(path)
            )
            notes = list(_changes_of_the_entry(old, new))
            before = self._in_base(old, head, notes) if old else (self.base, [])
        except InputError as error:
            return [named(new, not_previewed(error.problems))]
        if old and (old.packs or new.packs):
            notes += compare_packs(before[0].packs, head.packs)
        return [named(new, *item) for item in self._compare(before, head, new, notes)]

    def compare_removed(self, old: Entry, listed: Sequence[Entry]) -> list[Environment]:
        """Leaving the list deletes nothing in a cluster. Deleting the environment's files does."""
        paths = filter(os.path.exists, (path for entry in listed for path in entry.paths))
        moved = {self.tree.find(path): path for path in paths if self.tree.contains(path)}
        now = replace(
            old, paths=tuple(moved.get(path) or in_work_tree(self.tree, path) for path in old.paths)
        )
        left = replace(now, paths=tuple(filter(os.path.exists, now.paths)))
        if left.paths == now.paths:
            note = _note("the environment has left the list, which deletes nothing in its cluster")
            return [named(now, Environment("", consequences=[note], is_previewed=False))]
        notes = [_note("the environment has left the list, and a path of it is deleted too")]
        try:
            base_set, scopes = self._in_base(old, self.head, notes)
        except InputError as error:
            return [named(now, not_previewed(error.problems))]
        head = replace(base_set if old.packs else self.head, settings=base_set.settings)
        return [named(now, *item) for item in self._compare((base_set, scopes), head, left, notes)]

    def _compare(
        self, before: _Base, head: PackSet, entry: Entry, notes: list[Consequence]
    ) -> Iterator[tuple[Environment, str]]:
        """Each with its cluster."""
        base_set, old_scopes = before
        scopes = scopes_of(entry, self.request.reader, head, self.request.namespace)
        self._read.append(files := BothRevisions.read(self.tree, old_scopes, scopes))
        for cluster, old, new in files.sides(base_set, head):
            yield _with(notes, compare_sides("", old, new)), cluster

    def _in_base(self, old: Entry, head: PackSet, notes: list[Consequence]) -> _Base:
        """Raises InputError if its packs cannot be fetched, as nothing is then known of what runs."""
        tree, request, pack_set = self.tree, self.request, self.base
        if old.packs and not request.base_pack_folders:
            sources = tuple(
                self._place_in_base(item) if isinstance(item, Path) else item for item in old.packs
            )
            packs, problems = load_packs(request.own_packs.folders(replace(old, packs=sources)), tree.root)
            pack_set = replace(pack_set, packs=packs)
            notes += broken_base(problems)
        shared = filter(None, (base.in_base(tree, file) for file in request.values_files))
        try:
            settings = load_settings(*shared, *map(self._place_in_base, old.values))
        except InputError as error:
            settings = head.settings
            why = error.problems[0].message
            notes.append(_note(f"the base's values do not load, so the new ones are used: {why}"))
        folder = tree.same_place(Path()) if tree.contains(Path()) else tree.root
        folder.mkdir(parents=True, exist_ok=True)
        relative = replace(old, paths=tuple(Path(os.path.relpath(path, folder)) for path in old.paths))
        scopes = scopes_of(relative, request.reader._replace(folder=folder), pack_set, request.namespace)
        copy = (tree.root, tree.work_tree)
        return replace(pack_set, settings=settings), [replace(scope, copy=copy) for scope in scopes]

    def _place_in_base(self, old: Path) -> Path:
        """A file that git ignores is the same on both sides."""
        now = in_work_tree(self.tree, old)
        return now if self.tree.is_ignored(now) else old
