"""Inflicts one disaster after another, with the other faults at random times all through them."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from random import Random

from benchmarks.soak.disasters import Disasters
from benchmarks.soak.faults import Faults
from benchmarks.soak.world import World
from benchmarks.stage import say
from tests.support.processes import mebibytes

FAULTS, DISASTERS = (
    [name for name in vars(each) if not name.startswith("_")] for each in (Faults, Disasters)
)
_LAST_TRIES = 3


def heap(world: World) -> float:
    """The first replica's, without its libraries' pages: the kernel may drop those, and so hide a leak."""
    return mebibytes(world.replicas.first.process.pid, "RssAnon")


def _rounds(names: Sequence[str], random: Random) -> Iterator[tuple[str, Random]]:
    """Every kind comes once before any comes again. Each has dice of its own, as threads race."""
    while True:
        for name in random.sample(names, len(names)):
            yield name, Random(random.random())


def _in_thread(work, *arguments) -> Future:
    """Not a pool's, which would hold up the exit after a failure."""
    future = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Schedule:
    def __init__(self, world: World, seed: int, faults: Sequence[str], disasters: Sequence[str]) -> None:
        self._world, self._seed, self._faults, self._disasters = world, seed, faults, disasters
        self._began, self._running = time.monotonic(), {}
        # Those that were seen to take effect, and those whose target another fault had taken.
        self.effects, self.misses = Counter(), Counter()
        self.memory: list[float] = []

    def run(self, seconds: float, administrator: Future) -> None:
        random, end = Random(f"faults {self._seed}"), self._began + seconds
        disasters = _in_thread(self._inflict_disasters, end)
        for name, dice in _rounds(self._faults, random):
            time.sleep(random.uniform(2, 12))
            for future in (administrator, disasters, *self._running.values()):
                if future.done():
                    future.result()
            if time.monotonic() > end:
                break
            self.memory.append(heap(self._world))
            if name not in self._running or self._running[name].done():
                self._running[name] = _in_thread(self._inflict, name, dice)
        for future in (disasters, *self._running.values()):
            future.result()
        # A fault that never works, such as through a mistake in it, would prove nothing.
        for name in [*self.misses] * _LAST_TRIES:
            if not self.effects[name]:
                self._inflict(name, random)
        assert not (idle := [name for name in self.misses if not self.effects[name]]), f"no effect: {idle}"

    def _say(self, name: str, outcome: str) -> None:
        say(f"{time.monotonic() - self._began:4.0f} s: {name.replace('_', ' ')}: {outcome}")

    def _inflict(self, name: str, dice: Random) -> None:
        began = time.monotonic()
        try:
            getattr(Faults(self._world, dice), name)()
        except (AssertionError, OSError, LookupError, TypeError) as error:
            self.misses[name] += 1
            self._say(name, f"missed: {error!r:.120}")
        else:
            self.effects[name] += 1
            self._say(name, f"took {time.monotonic() - began:.0f} s")

    def _inflict_disasters(self, end: float) -> None:
        for name, dice in _rounds(self._disasters, Random(f"disasters {self._seed}")):
            if time.monotonic() > end:
                return
            self._say(name.upper(), "is next")
            getattr(Disasters(self._world, dice), name)()
            self.effects[name] += 1
            self._say(name.upper(), f"is over, with memory at {heap(self._world):.0f} MiB")
            # Lets in the faults that have waited for their turn.
            time.sleep(1)
