"""What a pass has found, and which of it decides the resource's conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.driver import State
from reconciler.kube.errors import with_remedy
from reconciler.manifests.api_error import ApiError

_WORST_FIRST = (State.STALLED, State.WORKING, State.WAITING, State.READY)
_MAX_MESSAGES = 3


@dataclass(frozen=True)
class Finding:
    state: State
    reason: str
    message: str
    # Seconds until another look, where no watch would report a change.
    again_in: float | None = None
    # It failed and may work the next time, so the resource is tried again with backoff.
    is_failure: bool = False


class Obstacle(Exception):
    """An object cannot be brought to its desired state in this pass."""

    def __init__(self, state: State, reason: str, message: str, again_in: float | None = None) -> None:
        super().__init__(message)
        self.finding = Finding(state, reason, message, again_in)


class StaleRead(Exception):
    """What the pass was decided on has changed or gone, so it starts again."""


def failure(what: str, error: ApiError) -> Finding:
    reason = "Forbidden" if error.code == 403 else "RequestFailed"
    return Finding(
        State.WORKING, reason, f"{what}: {with_remedy(error)}", error.retry_after or None, is_failure=True
    )


def headline(findings: Sequence[Finding]) -> Finding:
    """The first of the worst, with the messages of those like it."""
    if not findings:
        return Finding(State.READY, "Ready", "every object is applied and ready")
    worst = min(findings, key=lambda finding: _WORST_FIRST.index(finding.state))
    messages = (
        other.message for other in findings if (other.state, other.reason) == (worst.state, worst.reason)
    )
    alike = list(dict.fromkeys(messages))
    more = [f"and {len(alike) - _MAX_MESSAGES} more"] if len(alike) > _MAX_MESSAGES else []
    return Finding(worst.state, worst.reason, "; ".join(alike[:_MAX_MESSAGES] + more))
