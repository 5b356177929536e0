"""`diff --base`: finds each side's own resources, packs and settings."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.inputs.environments import environments_in
from reconciler.inputs.files import STDIN, DocumentReader
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.parts import Scope
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.fetched import FetchedFolder, origin_of
from reconciler.packs.loader import bundled_folder, default_packs, find_packs, load_packs
from reconciler.packs.settings import load_settings
from reconciler.preview.environments.own_packs import OwnPacks
from reconciler.preview.git import BaseTree
from reconciler.preview.offline import broken_base, compare_sides
from reconciler.preview.pack_changes import compare_packs
from reconciler.preview.report import Concern, Consequence, Report
from reconciler.preview.revisions import Revision, compare_path, side_of


@dataclass(frozen=True)
class DiffRequest:
    paths: Sequence[str]
    namespace: str
    reader: DocumentReader
    pack_folders: Sequence[Path]
    base_pack_folders: Sequence[Path]
    values_files: Sequence[Path]
    own_packs: OwnPacks


def against_packs(request: DiffRequest, head: PackSet) -> Report:
    """Compares the same files rendered with the base packs and with the current ones."""
    packs, problems = load_packs(request.base_pack_folders)
    base = replace(head, packs=packs, checks_objects=False)
    report = Report(f"the packs in {', '.join(map(origin_of, request.base_pack_folders))}")
    report.consequences += [*broken_base(problems), *compare_packs(packs, head.packs)]
    for path in request.paths:
        for files in environments_in(Scope(request.reader, path, head.packs, request.namespace)):
            old = side_of(base, replace(files, problems=[]), request.namespace)
            report.environments.append(
                compare_sides(files.name, old, side_of(head, files, request.namespace))
            )
    return report


def against_revision(ref: str, request: DiffRequest, head: PackSet) -> Report:
    if STDIN in request.paths:
        raise InputError(Problem("stdin has no earlier revision: name files or folders, or use --build"))
    with tempfile.TemporaryDirectory(prefix="reconciler-") as scratch:
        tree = BaseTree(ref, Path(request.paths[0]), Path(scratch).resolve())
        report = Report(f"{ref} at {tree.commit[:12]}")
        base = base_pack_set(tree, request, head, report)
        folder = tree.same_place(Path()) if tree.contains(Path()) else tree.root
        folder.mkdir(parents=True, exist_ok=True)
        for path, origin in _origins(tree, request.paths).items():
            new = Scope(request.reader, path, head.packs, request.namespace)
            old = Scope(
                request.reader._replace(folder=folder),
                os.path.relpath(origin or tree.same_place(Path(path)), folder),
                base.packs,
                request.namespace,
                copy=(tree.root, tree.work_tree),
            )
            report.environments += compare_path(tree, Revision(base, old), Revision(head, new))
        return report


def _origins(tree: BaseTree, paths: Sequence[str]) -> dict[str, Path | None]:
    for path in paths:
        if not tree.contains(Path(path)):
            raise InputError(Problem(f"is outside the git repository {tree.work_tree}", file=path))
    origins = {path: tree.find(Path(path)) for path in paths}
    for path, origin in origins.items():
        if origin is None and not Path(path).exists():
            raise InputError(Problem("is neither in the work tree nor in the base", file=path))
    # A list of changed files names a renamed one twice.
    continued = {origin for path, origin in origins.items() if Path(path).exists()}
    return {
        path: origin for path, origin in origins.items() if Path(path).exists() or origin not in continued
    }


def in_base(tree: BaseTree, path: Path) -> Path | None:
    """The path's place in the base. A path that git does not track is the same on both sides."""
    is_untracked = isinstance(path, FetchedFolder) or not tree.contains(path) or tree.is_ignored(path)
    return path if is_untracked else tree.find(path)


def base_pack_set(tree: BaseTree, request: DiffRequest, head: PackSet, report: Report) -> PackSet:
    if request.base_pack_folders:
        folders = list(request.base_pack_folders)
    elif request.pack_folders:
        folders = [
            old for folder in request.pack_folders if (old := in_base(tree, folder)) and find_packs(old)
        ]
    else:
        tracked = tree.contains(bundled_folder()) and find_packs(tree.same_place(bundled_folder()))
        folders = default_packs(tree.same_place(bundled_folder()) if tracked else bundled_folder())
    packs, problems = load_packs(folders, inside=tree.root) if folders else ([], [])
    try:
        settings = load_settings(*filter(None, (in_base(tree, file) for file in request.values_files)))
    except InputError as error:
        settings = head.settings
        report.consequences.append(
            Consequence(
                Concern.NOTE,
                f"the base's values do not load, so the new ones are used: {error.problems[0].message}",
            )
        )
    report.consequences += [*broken_base(problems), *compare_packs(packs, head.packs)]
    report.consequences += [
        Consequence(
            Concern.NOTE,
            f"the base's commit of the submodule {name} is not here, so it counts as empty: fetch it",
        )
        for name in tree.missing_submodules
    ]
    # What the base rendered is what runs, whether or not it would pass today's checks.
    return replace(head, packs=packs, settings=settings, checks_objects=False)
