"""Stands for an object that a render without a cluster cannot see."""

from typing import Any

MARKER = "(unknown: "


class UnknownObject(dict[str, Any]):
    """A placeholder that is truthy, is empty in a loop, and returns itself for every field."""

    def __init__(self, what: str) -> None:
        super().__init__()
        self._what = what

    def __missing__(self, key: str) -> "UnknownObject":
        return self

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"{MARKER}{self._what})"
