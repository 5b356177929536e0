"""Frees a render's variables when it ends.

A macro and its Jinja context refer to each other. Left alone, they would keep all that the template saw
until Python's next full collection, and a busy loop would hold hundreds of finished renders.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from jinja2.runtime import Context

_made: ContextVar[list[Context]] = ContextVar("contexts")


class ShortLivedContext(Context):
    """Every import and include makes one. Only inside `released_afterwards`."""

    def __init__(self, *args: Any, **named: Any) -> None:
        super().__init__(*args, **named)
        _made.get().append(self)


@contextmanager
def released_afterwards() -> Iterator[None]:
    token = _made.set([])
    try:
        yield
    finally:
        for context in _made.get():
            context.parent, context.vars = {}, {}
        _made.reset(token)
