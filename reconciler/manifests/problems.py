"""Mistakes in what users wrote, said so that they can find and fix them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from reconciler.manifests.paths import FieldPath, format_path

# Control characters, and those that reorder or break lines, could forge or hide output.
# Left for `re` to compile on first use, as most commands report no problem.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    return re.sub(_UNPRINTABLE, lambda match: match[0].encode("unicode_escape").decode(), text)


class Category(Enum):
    """The problems that some caller treats differently from the rest."""

    OTHER = auto()
    # A limit is broken or a field is unknown, but every known field is there and has its type.
    WELL_TYPED = auto()
    DEPRECATED = auto()
    # A stored field that the pack does not know.
    IGNORED = auto()
    # A template computed with a field that a live object does not have.
    MISSING_LIVE_FIELD = auto()
    # The cause may be the machine, as when helm is killed, so the same input may work later.
    TRANSIENT = auto()


@dataclass(frozen=True)
class Problem:
    """An error or warning about input. It never quotes the value, which may be a secret."""

    message: str
    path: FieldPath = ()
    file: str = ""
    line: int = 0
    is_warning: bool = False
    category: Category = Category.OTHER

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return printable(": ".join(part for part in (place, format_path(self.path), self.message) if part))


class InputError(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


def raise_errors(problems: Iterable[Problem]) -> None:
    if errors := [problem for problem in problems if not problem.is_warning]:
        raise InputError(*errors)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    import difflib  # slow to import, and only mistakes need it

    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=0.7)
    # Swapped letters in a short word leave too little for difflib to go by.
    close = close or [choice for choice in by_lower_case if sorted(choice) == sorted(word[:100].lower())]
    return f'; did you mean "{by_lower_case[close[0]]}"?' if close else ""
