"""Builds a resource's status, and tells whether it has to be written."""

from collections.abc import Mapping, Sequence

from reconciler.driver import Condition, State
from reconciler.loop.findings import Finding
from reconciler.manifests.objects import Json, Kind, Manifest, condition, dig, timestamp, without_nulls
from reconciler.manifests.problems import printable
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts

MAX_MESSAGE_LENGTH = 1024
_OURS = ("Ready", "Reconciling", "Stalled", "Paused", "Deprecated", "IgnoredFields", "Pinned")
_STATUS_WORDS = {True: "True", False: "False", None: "Unknown"}


def clip(message: str) -> str:
    text = printable(message)
    data = text.encode()
    return (
        text
        if len(data) <= MAX_MESSAGE_LENGTH
        else data[: MAX_MESSAGE_LENGTH - 3].decode(errors="ignore") + "..."
    )


def owned_kinds(resource: Manifest) -> list[Kind]:
    recorded = (text.rpartition("/") for text in dig(resource, "status", "ownedKinds", default=[]))
    return [Kind(api_version, name) for api_version, _, name in recorded if api_version]


def format_kinds(kinds: set[Kind]) -> list[str]:
    return sorted(f"{kind.api_version}/{kind.name}" for kind in kinds)


def as_written(resource: Manifest) -> Manifest:
    ours = fieldsets.our_fields(resource, "status")
    return dict(fieldsets.extract(resource, ours).get("status", {})) if ours else {}


def carried_over(resource: Manifest) -> tuple[Manifest, list[Condition]]:
    """For a pass that stopped early: the fields stay, and the driver's conditions are no longer known."""
    fields = as_written(resource)
    types = [item["type"] for item in fields.pop("conditions", ()) if item["type"] not in _OURS]
    return fields, [Condition(type_, None, "NotObserved", "see the Ready condition") for type_ in types]


def build(
    resource: Manifest, headline: Finding, fields: Mapping[str, Json], more: Sequence[Condition]
) -> Manifest:
    is_ready, is_stalled = headline.state is State.READY, headline.state is State.STALLED
    is_reconciling = not is_ready and not is_stalled and headline.reason != "Paused"
    conditions = [
        Condition("Ready", is_ready, headline.reason, headline.message),
        Condition("Reconciling", is_reconciling, headline.reason, headline.message if is_reconciling else ""),
        Condition("Stalled", is_stalled, headline.reason, headline.message if is_stalled else ""),
        *more,
    ]
    status: Manifest = without_nulls(dict(fields))
    return status | {
        "observedGeneration": resource["metadata"]["generation"],
        "conditions": [_condition(resource, item) for item in conditions],
    }


def _condition(resource: Manifest, wanted: Condition) -> Manifest:
    status, previous = _STATUS_WORDS[wanted.holds], condition(resource, wanted.type)
    since = previous.get("lastTransitionTime") if previous.get("status") == status else None
    return {
        "type": wanted.type,
        "status": status,
        "reason": wanted.reason,
        "message": clip(wanted.message),
        "observedGeneration": resource["metadata"]["generation"],
        "lastTransitionTime": since or timestamp(),
    }


def body_if_changed(resource: Manifest, status: Manifest) -> Manifest | None:
    identity = {
        key: resource["metadata"][key] for key in ("name", "namespace") if key in resource["metadata"]
    }
    body = {
        "apiVersion": resource["apiVersion"],
        "kind": resource["kind"],
        "metadata": identity,
        "status": status,
    }
    return body if doubts(body, resource, fieldsets.our_fields(resource, "status")) else None
