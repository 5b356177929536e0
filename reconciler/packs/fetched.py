"""What the loader needs to know of packs that come from git or a registry."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.manifests.problems import Problem

if TYPE_CHECKING:
    _ConcretePath = Path
else:
    # Path itself can be subclassed only from Python 3.12.
    _ConcretePath = type(Path())


class FetchedFolder(_ConcretePath):
    """A temporary copy of a remote pack. It has its libraries inside it, as the folders `@KEY`."""

    # What messages call the pack, in place of the temporary path.
    address = ""


def is_address(text: str) -> bool:
    """Whether the text is meant as a remote source, and not as a folder. It may still be misspelt."""
    return bool(re.match(r"[\w+]+://|git\+[^/]*:", text))


def origin_of(folder: Path) -> str:
    return folder.address if isinstance(folder, FetchedFolder) else str(folder)


def label_of(origin: str, name: str) -> str:
    """What messages call a file of a pack. A path would drop a slash from an address."""
    return f"{origin}/{name}" if is_address(origin) else str(Path(origin, name))


def shown(file: str | Path, folder: Path) -> str:
    """What messages call a file that may be in the pack's folder."""
    if not (isinstance(folder, FetchedFolder) and Path(file).is_relative_to(folder)):
        return str(file)
    return "/".join([folder.address, *Path(file).relative_to(folder).parts])


def relabelled(problem: Problem, folder: Path) -> Problem:
    return replace(problem, file=shown(problem.file, folder))
