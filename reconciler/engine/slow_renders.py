"""Keeps a slow template from holding up the watches and the other passes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

from reconciler.packs.templating.budget import MAX_SECONDS, MustWait, never_waiting
from reconciler.packs.templating.engine import TooSlow

Value = TypeVar("Value")

# A render that needs longer than this starts again in a thread.
_INLINE_SECONDS = 0.02
# One thread only: each running thread would take as much of the interpreter as the event loop has.
_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="render")
# For renders that wait for helm, which would hold up that thread.
_WAITING_THREADS = ThreadPoolExecutor(max_workers=2, thread_name_prefix="helm")

# Limits how many passes of a pack run at once. The current pass holds one of its slots.
pass_slots: ContextVar[asyncio.Semaphore | None] = ContextVar("pass_slots", default=None)


async def without_blocking(work: Callable[[float], Value]) -> Value:
    """`work` is pure, and raises TooSlow after the seconds that it is given, or MustWait."""

    def without_waiting(seconds: float) -> Value:
        with never_waiting():
            return work(seconds)

    with suppress(TooSlow, MustWait):
        return without_waiting(_INLINE_SECONDS)
    # The wait for the thread may be long, so another pass gets this one's slot meanwhile.
    if slots := pass_slots.get():
        slots.release()
    try:
        run_in = asyncio.get_running_loop().run_in_executor
        with suppress(MustWait):
            return await run_in(_THREAD, without_waiting, MAX_SECONDS)
        return await run_in(_WAITING_THREADS, work, MAX_SECONDS)
    finally:
        if slots:
            await slots.acquire()
