"""What one pass leaves in memory for the next. Losing it costs requests, never correctness."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from reconciler.manifests.objects import ObjectId

# A repair that is undone sooner than this, several times in a row, is a fight with another controller.
_UNDONE_WITHIN_SECONDS = 10
_FREE_REPAIRS = 5
_LONGEST_PAUSE_SECONDS = 300


@dataclass(slots=True)
class ConflictBackoff:
    """Slows the repairs of an object that another controller keeps changing back."""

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
class ObjectMemory:
    # A hash of the rendering, the pack and the live version, from when they needed no change.
    compared: dict[ObjectId, int] = field(default_factory=dict)
    # The fingerprint of a doubt that a dry run has shown to be no difference.
    verdicts: dict[ObjectId, str] = field(default_factory=dict)
    conflicts: dict[ObjectId, ConflictBackoff] = field(default_factory=dict)
    # The UID of a claim that waits for its first consumer.
    waiting_claims: dict[ObjectId, str] = field(default_factory=dict)

    def keep_only(self, objects: Collection[ObjectId]) -> None:
        for table in (self.compared, self.verdicts, self.conflicts, self.waiting_claims):
            for gone in table.keys() - objects:
                del table[gone]
