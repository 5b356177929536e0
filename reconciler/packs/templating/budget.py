"""Stops a render that takes too much time or memory.

Every loop step, call and new value is charged here. No single step can run long, because no value is
large, and steps that could make a large one are checked before they run.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateRuntimeError

from reconciler.packs.templating.pending import Pending

MAX_SECONDS = 2.0
MAX_VALUE_BYTES = 4 << 20
MAX_TOTAL_BYTES = 64 << 20
MAX_INTEGER_BITS = 128
ITEM_BYTES = 16
_BYTES_BETWEEN_CLOCK_READS = 4096


class OutOfTime(TemplateRuntimeError):
    pass


class MustWait(Exception):
    """The render needs another program, and this thread may not wait for one."""


@dataclass(slots=True)
class _Budget:
    deadline: float
    spent: int = 0
    read_clock_at: int = _BYTES_BETWEEN_CLOCK_READS


_current: ContextVar[_Budget] = ContextVar("budget")
_may_wait = ContextVar("may_wait", default=True)


@contextmanager
def limited(seconds: float) -> Iterator[None]:
    # Processor time, so that a busy machine does not fail a render.
    token = _current.set(_Budget(time.thread_time() + seconds))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def never_waiting() -> Iterator[None]:
    token = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(token)


@contextmanager
def waiting() -> Iterator[None]:
    """For running a program that has limits of its own, so the time is not charged. Raises MustWait."""
    if not _may_wait.get():
        raise MustWait
    start = time.thread_time()
    try:
        yield
    finally:
        _current.get().deadline += time.thread_time() - start


def spend(size: int) -> None:
    budget = _current.get()
    budget.spent += size
    if budget.spent >= budget.read_clock_at:
        if budget.spent > MAX_TOTAL_BYTES:
            raise TemplateRuntimeError(
                f"the render made more than {MAX_TOTAL_BYTES >> 20} MiB of values: look for a runaway loop"
            )
        check_clock()
        budget.read_clock_at = budget.spent + _BYTES_BETWEEN_CLOCK_READS


def check_clock() -> None:
    if time.thread_time() > _current.get().deadline:
        raise OutOfTime(f"the render took more than {MAX_SECONDS:g} s: look for a runaway loop")


def require_fits(size: float) -> None:
    if size > MAX_VALUE_BYTES:
        raise TemplateRuntimeError(f"this makes a value larger than {MAX_VALUE_BYTES >> 20} MiB: make less")


def size_of(value: Any) -> int:
    """Counts a shared part each time that it appears, as writing the value out would."""
    if isinstance(value, str):
        return ITEM_BYTES + len(value)
    size, pending = 0, [value]
    while pending:
        item = pending.pop()
        size += ITEM_BYTES
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, dict):
            pending += item.keys()
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, Pending):
            size += len(item.text) + ITEM_BYTES * len(item.awaited)
        elif isinstance(item, range):
            size += ITEM_BYTES * len(item)
        elif isinstance(item, int) and item.bit_length() > MAX_INTEGER_BITS:
            raise TemplateRuntimeError(f"this makes an integer of more than {MAX_INTEGER_BITS} bits")
        require_fits(size + ITEM_BYTES * len(pending))
    return size


def charged(value: Any) -> Any:
    size = size_of(value)
    require_fits(size)
    spend(size)
    return value


def stepping(items: Iterable[Any], body_nodes: int) -> Iterator[Any]:
    for item in items:
        check_clock()
        spend(ITEM_BYTES * body_nodes)
        yield item
