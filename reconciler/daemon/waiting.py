"""Waiting for the first of several things."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """When this returns, the others have been cancelled and have ended."""
    async with asyncio.TaskGroup() as group:
        tasks = list(map(group.create_task, work))
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
