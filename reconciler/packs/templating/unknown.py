"""Stands for an object that a render without a cluster cannot see."""

from typing import Any

MARKER = "(unknown: "


class Unknown(dict[str, Any]):
    """It is there, has nothing to loop over, and each of its fields is unknown too."""

    def __init__(self, what: str) -> None:
        super().__init__()
        self._what = what

    def __missing__(self, key: str) -> "Unknown":
        return self

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"{MARKER}{self._what})"
