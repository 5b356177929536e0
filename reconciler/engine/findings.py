"""Why a resource is not Ready, and which of several findings its conditions show."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

from reconciler.driver import State
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.templating.budget import MAX_SECONDS
from reconciler.packs.templating.engine import TooSlow

# Every command imports this module, and `render` starts faster without the planner's.
if TYPE_CHECKING:
    from reconciler.plan.changes import Change

_WORST_FIRST = (State.STALLED, State.WORKING, State.WAITING, State.READY)
_MAX_MESSAGES = 3


class Reason(Enum):
    """The engine's own reasons. Users' programs match on the texts, so those never change."""

    READY = "Ready", State.READY

    CONTESTED = "Contested", State.WAITING
    KIND_NOT_INSTALLED = "KindNotInstalled", State.WAITING
    PAUSED = "Paused", State.WAITING
    PROGRESSING = "Progressing", State.WAITING
    READ_MISSING = "ReadMissing", State.WAITING
    WAITING = "Waiting", State.WAITING

    DELETING = "Deleting", State.WORKING
    FORBIDDEN = "Forbidden", State.WORKING
    INTERNAL_ERROR = "InternalError", State.WORKING
    PHASE_DONE = "PhaseDone", State.WORKING
    REQUEST_FAILED = "RequestFailed", State.WORKING
    STALE_READ = "Superseded", State.WORKING
    STEP_UNDER_WAY = "StepUnderWay", State.WORKING
    STEP_WAITING = "StepWaiting", State.WORKING
    TERMINATING = "Terminating", State.WORKING
    WAITING_FOR_JOB = "WaitingForJob", State.WORKING
    WAITING_FOR_VALUE = "WaitingForValue", State.WORKING
    WAITING_FOR_WAVE = "WaitingForWave", State.WORKING

    CRD_OUTDATED = "CRDOutdated", State.STALLED
    HOST_NOT_ALLOWED = "HostNotAllowed", State.STALLED
    IMMUTABLE_FIELD = "ImmutableField", State.STALLED
    INVALID = "Invalid", State.STALLED
    INVALID_RESOURCE = "InvalidResource", State.STALLED
    NAME_TAKEN = "NameTaken", State.STALLED
    OBJECT_FAILED = "ObjectFailed", State.STALLED
    RENDER_FAILED = "RenderFailed", State.STALLED
    STEP_FAILED = "StepFailed", State.STALLED
    STEPS_STALLED = "StepsStalled", State.STALLED

    def __init__(self, text: str, state: State) -> None:
        self.text, self.state = text, state

    def __str__(self) -> str:
        return self.text

    def finding(self, message: str, again_in: float | None = None) -> "Finding":
        return Finding(self.state, self, message, again_in)


@dataclass(frozen=True)
class Finding:
    state: State
    # A driver's reason is a string, and equals none of the engine's even if it has the same text.
    reason: Reason | str
    message: str
    # Seconds until the next pass, where no watch would report a change.
    again_in: float | None = None
    # What failed and may work the next time. The resource is then tried again with backoff.
    error: Exception | None = None
    # The mistakes in a template or a spec that the message lists.
    problems: tuple[Problem, ...] = ()


class Obstacle(Exception):
    """One object cannot be brought to its desired state in this pass."""

    def __init__(self, finding: Finding, held: "Change | None" = None) -> None:
        """`held` is the change that is ready, and has to wait."""
        super().__init__(finding.message)
        self.finding, self.held = finding, held


class StaleRead(Exception):
    """The resource or an object has changed since the pass read it, so the pass starts again."""


def waiting_for_deletion(id_: ObjectId, again_in: float | None = None) -> Finding:
    return Reason.TERMINATING.finding(f"waiting for the old {id_.short} to be deleted", again_in)


def render_failed(problems: Sequence[Problem], reason: Reason = Reason.RENDER_FAILED) -> Finding:
    return Finding(reason.state, reason, "; ".join(map(str, problems)), problems=tuple(problems))


def template_failed(error: InputError, seconds: float) -> Finding:
    """Raises TooSlow if the render had fewer `seconds` than usual, so that it is tried with all."""
    if isinstance(error, TooSlow) and seconds < MAX_SECONDS:
        raise TooSlow(*error.problems)
    return render_failed(error.problems)


def crashed(who: str, error: Exception) -> Finding:
    """The exception's own text is left out, as it may hold a secret value."""
    return Finding(
        State.WORKING, Reason.INTERNAL_ERROR, f"{who} failed with {type(error).__name__}", error=error
    )


def headline(findings: Sequence[Finding]) -> Finding:
    """The first of the worst findings, with the messages of those that have the same reason."""
    if not findings:
        return Reason.READY.finding("every object is applied and ready")
    worst = min(findings, key=lambda finding: _WORST_FIRST.index(finding.state))
    messages = (
        other.message for other in findings if (other.state, other.reason) == (worst.state, worst.reason)
    )
    alike = list(dict.fromkeys(messages))
    more = [f"and {len(alike) - _MAX_MESSAGES} more"] if len(alike) > _MAX_MESSAGES else []
    return Finding(worst.state, worst.reason, "; ".join(alike[:_MAX_MESSAGES] + more))
