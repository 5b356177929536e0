"""Reads the packs in a folder of a git repository into an archive."""

from dataclasses import replace
from pathlib import Path

from reconciler.inputs.remote.addresses import GitAddress
from reconciler.inputs.remote.archive import Snapshot, build_archive, files_to_ship
from reconciler.inputs.remote.work_tree import WorkTree
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import BUNDLED, Pack


def snapshot_of(tree: WorkTree, address: GitAddress, commit: str) -> Snapshot:
    """The commit must be checked out. Raises InputError unless all the folder's packs are whole, and load."""
    folder = tree.root / address.folder
    files: dict[str, bytes] = {}
    try:
        for pack in _load(tree, folder):
            place = tree.root / pack.origin
            prefix = "" if place == folder else f"{place.name}/"
            # As in a folder, these come from the running reconciler. A cached copy would outlive an upgrade.
            libraries = pack.definition.libraries.items()
            bundled = tuple(f"@{key}/" for key, path in libraries if path.startswith(BUNDLED))
            shipped = files_to_ship(place, pack)
            files |= {prefix + name: data for name, data in shipped.items() if not name.startswith(bundled)}
    except InputError as error:
        raise InputError(*(_labelled(problem, tree, address) for problem in error.problems)) from None
    return Snapshot(commit, build_archive(files, str(address)))


def _load(tree: WorkTree, folder: Path) -> list[Pack]:
    raise_errors(tree.links_that_leave(folder))
    raise_errors(tree.gaps_under(folder))
    if not folder.is_dir():
        raise InputError(tree.problem("is not a folder of this commit: correct the part after //", folder))
    packs, problems = load_packs([folder], inside=tree.root)
    raise_errors(
        Problem("has a library outside the repository: move it there", file=pack.origin)
        for pack in packs
        if not all(tree.contains(tree.root / place) for place in pack.library_folders)
    )
    raise_errors([*problems, *(problem for pack in packs for problem in tree.gaps_in(pack))])
    return packs


def _labelled(problem: Problem, tree: WorkTree, address: GitAddress) -> Problem:
    """Names the file by its address, as the work tree is temporary."""
    file = Path(problem.file)
    inner = (file.relative_to(tree.root) if file.is_relative_to(tree.root) else file).as_posix()
    return replace(problem, file=str(replace(address, folder="" if inner == "." else inner)))
