"""Limits how many passes of a pack run at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

# The semaphore of which the current pass holds one slot.
held_slot: ContextVar[asyncio.Semaphore | None] = ContextVar("held_slot", default=None)


@asynccontextmanager
async def slot_lent_out() -> AsyncIterator[None]:
    """For a wait that may be long, so that many such passes still leave room for the others."""
    slots = held_slot.get()
    if slots:
        slots.release()
    try:
        yield
    finally:
        if slots:
            await slots.acquire()
