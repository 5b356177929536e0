"""Lets the redactor follow a Secret's value through filters and methods, such as `urlencode`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from reconciler.manifests.secrets import Redactor

_redactor: ContextVar[Redactor | None] = ContextVar("redactor", default=None)


@contextmanager
def traced_by(redactor: Redactor) -> Iterator[None]:
    token = _redactor.set(redactor)
    try:
        yield
    finally:
        _redactor.reset(token)


def note(source: Any, result: Any) -> None:
    if isinstance(source, str | dict | list) and (redactor := _redactor.get()):
        redactor.follow(source, result)
