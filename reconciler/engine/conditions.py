"""A resource's conditions. Ready, Reconciling and Stalled follow kstatus."""

from collections.abc import Iterator, Sequence

from reconciler.driver import Condition, State
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.status import Status
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, condition
from reconciler.manifests.problems import Category, Problem, printable

MAX_MESSAGE_BYTES = 1024
_WORDS = {True: "True", False: "False", None: "Unknown"}
_WARNINGS = {
    Category.DEPRECATED: ("Deprecated", "DeprecatedFields"),
    Category.IGNORED: ("IgnoredFields", "UnknownToThePack"),
}


def of(
    live: Manifest, status: Status, warnings: Sequence[Problem], pinned: Condition | None, now: str
) -> list[Manifest]:
    """`warnings` are those about the resource's spec."""
    conditions = [*_kstatus(status.headline), *status.driver_conditions]
    for category, (type_, reason) in _WARNINGS.items():
        if texts := [str(warning) for warning in warnings if warning.category is category]:
            conditions.append(Condition(type_, True, reason, "; ".join(texts)))
    conditions += filter(None, [pinned])
    if marks.is_set(live, names.PAUSED):
        conditions.append(Condition("Paused", True, "Annotated", f"remove {names.PAUSED} to go on"))
    return [_as_field(item, live, now) for item in conditions]


def clip(message: str, limit: int = MAX_MESSAGE_BYTES) -> str:
    text = printable(message)
    data = text.encode()
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."


def _kstatus(headline: Finding) -> Iterator[Condition]:
    reason, is_ready, is_stalled = (
        str(headline.reason),
        headline.state is State.READY,
        headline.state is State.STALLED,
    )
    is_reconciling = not (is_ready or is_stalled or headline.reason is Reason.PAUSED)
    yield Condition("Ready", is_ready, reason, headline.message)
    yield Condition("Reconciling", is_reconciling, reason, headline.message if is_reconciling else "")
    yield Condition("Stalled", is_stalled, reason, headline.message if is_stalled else "")


def _as_field(wanted: Condition, live: Manifest, now: str) -> Manifest:
    word, previous = _WORDS[wanted.holds], condition(live, wanted.type)
    since = previous.get("lastTransitionTime") if previous.get("status") == word else None
    return {
        "type": wanted.type,
        "status": word,
        "reason": wanted.reason,
        "message": clip(wanted.message),
        "observedGeneration": live["metadata"]["generation"],
        "lastTransitionTime": since or now,
    }
