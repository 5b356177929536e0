"""What applying an evaluation did, or in a preview would do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reconciler.driver import Action
from reconciler.engine.context import Mode
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.stored_status import StoredStatus
from reconciler.manifests.objects import Manifest, ObjectId
from reconciler.plan.changes import Change


@dataclass(frozen=True)
class ObjectResult:
    id: ObjectId
    # The object as it is now, if it exists.
    live: Manifest | None = None
    change: Change | None = None
    # The change puts back what was in place before.
    is_repair: bool = False
    # Why the object is not as rendered, and the change that waits for that reason.
    obstacle: Finding | None = None
    held: Change | None = None
    # Why the object, though it is as rendered, is not ready.
    unready: Finding | None = None


@dataclass(frozen=True)
class StepResult:
    """What the driver or the steps' template has decided, and what became of a driver's step."""

    findings: Sequence[Finding] = ()
    taken: Action | None = None
    failure: Finding | None = None


@dataclass(frozen=True)
class Result:
    evaluation: Evaluation
    mode: Mode
    # For the rendered objects, in the order of applying. Some are missing if the pass stopped early.
    objects: Sequence[ObjectResult]
    # For objects that are not rendered: those that are pruned, and a StatefulSet's claims.
    others: Sequence[ObjectResult] = ()
    # What waits for a live value, besides the held objects.
    waits: Sequence[Finding] = ()
    # Nothing is left that should be pruned.
    is_pruned: bool = False
    finished_jobs: tuple[str, ...] = ()
    # From the pack's status template, or why that failed.
    pack_status: Manifest | Finding = field(default_factory=dict)

    @property
    def everything(self) -> list[ObjectResult]:
        return [*self.objects, *self.others]

    @property
    def changes(self) -> list[Change]:
        return [item.change for item in self.everything if item.change]

    @property
    def held(self) -> list[Change]:
        return [item.held for item in self.everything if item.held]

    @property
    def obstacles(self) -> list[Finding]:
        return [*self.waits, *(item.obstacle for item in self.everything if item.obstacle)]

    @property
    def unready(self) -> list[Finding]:
        return [item.unready for item in self.everything if item.unready]

    @property
    def in_place(self) -> set[ObjectId]:
        """The rendered objects that are as rendered."""
        return {item.id for item in self.objects if not item.obstacle}

    @property
    def is_stale(self) -> bool:
        return any(obstacle.reason is Reason.STALE_READ for obstacle in self.obstacles)


@dataclass(frozen=True)
class PassResult:
    """All that one pass did and found. Its status and its Events are pure functions of this."""

    # The resource, and the engine's own status fields, as they were before.
    live: Manifest
    stored: StoredStatus
    # Why the current spec could not be evaluated. `applied` is then that of the last spec that could.
    blocker: Finding | None = None
    applied: Result | None = None
    step: StepResult = field(default_factory=StepResult)
