"""Finds each environment in the base, where the file may have listed it otherwise, or not at all."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from reconciler.manifests.problems import InputError
from reconciler.preview.base import in_base
from reconciler.preview.environments.file import Entry, read_environments
from reconciler.preview.git import BaseTree


@dataclass(frozen=True)
class Pairing:
    # By the name in the work tree. Their paths are in the base's copy. A new environment has none.
    earlier: dict[str, Entry]
    # What only the base lists.
    removed: Sequence[Entry] = ()
    # Why the base's own file could not be used.
    remark: str | None = None


# The ways in which an old and a new entry are the same environment, the surest first.
_MATCHES: list[Callable[[Entry, Entry], bool]] = [
    lambda old, new: old.name == new.name,
    lambda old, new: old.context == new.context and (old.paths, old.values) == (new.paths, new.values),
    lambda old, new: old.context == new.context and set(old.paths) == set(new.paths),
    lambda old, new: old.context == new.context and bool(old.context and set(old.paths) & set(new.paths)),
]


def pair(tree: BaseTree, file: Path, entries: Sequence[Entry]) -> Pairing:
    unchanged = {entry.name: _in_base(tree, entry) for entry in entries}
    if not (old_file := tree.contains(file) and tree.find(file)):
        return Pairing(unchanged)
    try:
        unmatched = read_environments(old_file, str(file))
    except InputError as error:
        remark = f"the base's environments do not load, so the new list is used: {error.problems[0]}"
        return Pairing(unchanged, remark=remark)
    earlier: dict[str, Entry] = {}
    for matches in _MATCHES:
        for name, new in unchanged.items():
            if name not in earlier and (
                old := next((item for item in unmatched if matches(item, new)), None)
            ):
                earlier[name] = old
                unmatched.remove(old)
    return Pairing(earlier, unmatched)


def in_work_tree(tree: BaseTree, old: Path) -> Path:
    """The same place as a path in the base's copy."""
    return Path(os.path.relpath(tree.work_tree / os.path.relpath(old, tree.root)))


def _in_base(tree: BaseTree, entry: Entry) -> Entry:
    """The entry with its files where they were, following renames, and without those that are new."""

    def origins(paths: Iterable[Path], find: Callable[[Path], Path | None]) -> tuple[Path, ...]:
        return tuple(filter(None, map(find, filter(tree.contains, filter(os.path.exists, paths)))))

    find = partial(in_base, tree)
    folders = origins((source for source in entry.packs if isinstance(source, Path)), find)
    return replace(
        entry,
        paths=origins(entry.paths, tree.find),
        values=origins(entry.values, find),
        packs=(*folders, *(source for source in entry.packs if isinstance(source, str))),
    )
