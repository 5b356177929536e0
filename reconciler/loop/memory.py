"""What the loop remembers of a resource between passes. Losing it costs requests, never correctness."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.loop.reading import Target
from reconciler.manifests.objects import ObjectId

# A repair that is undone sooner than this, several times in a row, is a fight.
_UNDONE_WITHIN_SECONDS = 10
_FREE_REPAIRS = 5
_LONGEST_PAUSE_SECONDS = 300


@dataclass(slots=True)
class ConflictBackoff:
    """Tells a fight with another controller from a single drift, and slows it down."""

    repaired_at: float = -math.inf
    quick_repairs: int = 0
    paused_until: float | None = None

    def seconds_to_wait(self) -> float:
        now = time.monotonic()
        if self.paused_until is None:
            self.quick_repairs = (
                self.quick_repairs + 1 if now - self.repaired_at < _UNDONE_WITHIN_SECONDS else 1
            )
            excess = min(self.quick_repairs - _FREE_REPAIRS, 10)
            self.paused_until = now + (min(2 ** (excess + 1), _LONGEST_PAUSE_SECONDS) if excess > 0 else 0)
        return max(0, self.paused_until - now)

    def repaired(self) -> None:
        self.repaired_at, self.paused_until = time.monotonic(), None


@dataclass(slots=True)
class Memory:
    uid: str
    # The hash of each object's rendering when it was last in place. Writing that again is a repair.
    settled: dict[ObjectId, int] = field(default_factory=dict)
    # A hash of all that a plan found no difference from: the rendering, the pack and the object's version.
    compared: dict[ObjectId, int] = field(default_factory=dict)
    verdicts: dict[ObjectId, str] = field(default_factory=dict)
    contests: dict[ObjectId, ConflictBackoff] = field(default_factory=dict)
    driver_reads: set[Target] = field(default_factory=set)
    has_put_off_status: bool = False
    # The resource's version and its surroundings, if the last pass found nothing to do with those.
    at_rest_with: tuple[str, int] | None = None
    gauges: Mapping[str, float] = field(default_factory=dict)

    def keep_only(self, objects: set[ObjectId]) -> None:
        for table in (self.settled, self.compared, self.verdicts, self.contests):
            for gone in table.keys() - objects:
                del table[gone]
