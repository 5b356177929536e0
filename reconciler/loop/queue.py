"""The work queue. A key waits at most once, and is never handed out twice at a time."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Priority(IntEnum):
    CHANGE = 0
    RESYNC = 1


class WorkQueue(Generic[Key]):
    def __init__(self) -> None:
        self._waiting: dict[Priority, OrderedDict[Key, None]] = {
            priority: OrderedDict() for priority in Priority
        }
        # The keys that are being worked on, with the priority at which each must run again, if any.
        self._active: dict[Key, Priority | None] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._ready = asyncio.Semaphore(0)

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    @property
    def is_idle(self) -> bool:
        return not self._active and not len(self)

    def add(self, key: Key, priority: Priority = Priority.CHANGE) -> None:
        if key in self._active:
            pending = self._active[key]
            self._active[key] = priority if pending is None else min(pending, priority)
            return
        current = next((level for level, keys in self._waiting.items() if key in keys), None)
        if current is None:
            self._ready.release()
        elif current <= priority:
            return
        else:
            del self._waiting[current][key]
        self._waiting[priority][key] = None

    def add_after(self, key: Key, seconds: float, priority: Priority) -> None:
        """Replaces the key's earlier timer. Handing the key out cancels it."""
        self._cancel_timer(key)
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key, priority)

    async def get(self) -> Key:
        await self._ready.acquire()
        key, _ = next(keys for keys in self._waiting.values() if keys).popitem(last=False)
        self._active[key] = None
        self._cancel_timer(key)
        return key

    def done(self, key: Key) -> None:
        if (priority := self._active.pop(key)) is not None:
            self.add(key, priority)

    def close(self) -> None:
        for key in list(self._timers):
            self._cancel_timer(key)

    def _cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
