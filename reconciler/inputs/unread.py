"""Warns of paths whose manifests are not read: LFS pointers, missing submodules and some links."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from reconciler.manifests.problems import Problem

LFS_POINTER = "version https://git-lfs.github.com/spec/"
IS_LFS_POINTER = "is a Git LFS pointer, and not the file itself: store the file in git"
IS_SUBMODULE = "is a submodule whose files are not there: commit the files, or give it as a source of its own"
IS_DANGLING = "is a link to nothing: correct or remove it"
IS_FOLDER_LINK = "is a link to a folder, which is not followed: replace it with the folder"


def unread_entry(path: Path, label: str, read_folders: Collection[str]) -> Problem | None:
    """`read_folders` holds the real paths of the folders whose files are read."""
    message = None
    if not path.is_symlink():
        message = IS_SUBMODULE if _is_missing_submodule(path) else None
    elif not os.path.exists(path):  # noqa: PTH110
        message = IS_DANGLING
    elif path.is_dir() and os.path.realpath(path) not in read_folders:
        message = IS_FOLDER_LINK
    return Problem(message, file=label, is_warning=True) if message else None


def _is_missing_submodule(path: Path) -> bool:
    """A submodule that is not checked out is an empty folder, which a .gitmodules above it names."""
    if not path.is_dir() or any(entry.name != ".git" for entry in path.iterdir()):
        return False
    folder = path.resolve()
    for parent in folder.parents:
        if (listing := parent / ".gitmodules").is_file():
            paths = re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', listing.read_text(errors="replace"))
            return folder.relative_to(parent).as_posix() in paths
    return False
