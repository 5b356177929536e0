"""What the loop remembers of a resource between passes."""

import math
from dataclasses import dataclass, field

from reconciler.engine.memory import ObjectMemory
from reconciler.engine.stored_status import LastGoodRender
from reconciler.loop.early_repair import EarlyRepair
from reconciler.loop.operating import Operating


@dataclass(slots=True)
class Memory:
    uid: str
    # For a pack with probes or steps.
    operating: Operating | None = None
    # For a pack with a driver.
    early_repair: EarlyRepair | None = None
    # An event has shown the garbage collector's short-lived mark of an orphan deletion.
    is_orphaned: bool = False
    objects: ObjectMemory = field(default_factory=ObjectMemory)
    # Set while status lacks all or part of it, as under a CRD that has no such field.
    unstored_render: LastGoodRender | None = None
    has_deferred_status: bool = False
    # The resource's version and a hash of its surroundings, if the last pass found nothing to do with those.
    at_rest_with: tuple[str, int] | None = None
    # When one of its windows may open or close, in seconds since the epoch.
    window_changes_at: float = math.inf
