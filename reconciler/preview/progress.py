"""A counter on the terminal, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 0.5
_SECONDS_BETWEEN_UPDATES = 0.1
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress(doing: str, items: Sized) -> Iterator[Callable[[], None]]:
    """Gives a function to call when an item is done. It leaves nothing on the screen."""
    done, due, is_shown = 0, time.monotonic() + _QUIET_SECONDS, False

    def advance() -> None:
        nonlocal done, due, is_shown
        done += 1
        if time.monotonic() >= due:
            due, is_shown = time.monotonic() + _SECONDS_BETWEEN_UPDATES, sys.stderr.isatty()
            if is_shown:
                print(f"{_ERASE_LINE}{doing} {done:,} of {len(items):,}", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if is_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def with_progress(doing: str, items: list[Item]) -> Iterable[Item]:
    with progress(doing, items) as advance:
        for item in items:
            yield item
            advance()
