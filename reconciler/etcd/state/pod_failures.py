"""Why a pod does not run or does not go, in Kubernetes' or the program's own words, and what to do."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from reconciler.manifests.objects import Manifest, condition, dig, seconds_at

_MAX_QUOTE = 220
_KILLED = 128
# Lines that name the error. The last line of a log may only be part of a stack trace or of the usage text.
_ERROR_LINE = re.compile(
    r'^Error: |^panic: |^flag provided but|^invalid (boolean )?value |"level":"(fatal|panic)"'
)
REFUSAL_REMEDY = "Change that rule, or meet it with spec.allPods"


def seconds_of(time: str | None) -> float:
    return seconds_at(time) if time else 0


def container_status(pod: Manifest, name: str) -> Manifest:
    return next((status for status in container_statuses(pod) if status["name"] == name), {})


def container_statuses(pod: Manifest) -> list[Manifest]:
    keys = ("initContainerStatuses", "containerStatuses")
    return [status for key in keys for status in dig(pod, "status", key, default=[])]


def scheduler_message(pod: Manifest) -> str | None:
    """The scheduler's own reason for not placing the pod. None unless it has failed to."""
    if (scheduled := condition(pod, "PodScheduled")).get("status") != "False":
        return None
    return str(scheduled.get("message", "").partition(" preemption:")[0])


def why_unscheduled(pod: Manifest) -> str | None:
    message = scheduler_message(pod)
    return None if message is None else f"cannot be scheduled ({message})"


def why_waiting(status: Manifest) -> str | None:
    reason = dig(status, "state", "waiting", "reason", default="")
    if "Image" in reason:
        return f"cannot pull {status['image']}"
    message = dig(status, "state", "waiting", "message", default=reason)
    return f"cannot start ({message[:_MAX_QUOTE]})" if reason.endswith("Error") else None


def exit_message(end: Manifest, limit: int = _MAX_QUOTE) -> str:
    """The one line that says why a container ended."""
    lines = end.get("message", "").strip().splitlines()
    if end.get("reason") == "OOMKilled":
        return "it was killed at its memory limit"
    # What a killed process last logged is no cause.
    line: str = next(
        filter(_ERROR_LINE.search, lines), lines[-1] if lines and end["exitCode"] < _KILLED else ""
    )
    if not line:
        return f"exit status {end.get('exitCode')}"
    with suppress(ValueError, LookupError, TypeError):
        entry = json.loads(line)
        line = ": ".join(filter(None, [entry["msg"], entry.get("error")]))
    return line.removeprefix("Error: ")[:limit]


def why_not_gone(seen: Manifest, now: float) -> str | None:
    """Why a pod or a claim is stuck terminating. None if its deletion is not overdue."""
    metadata = seen.get("metadata", {})
    if not (deadline := metadata.get("deletionTimestamp")) or now < seconds_of(deadline):
        return None
    if others := [name for name in metadata.get("finalizers", ()) if name != "kubernetes.io/pvc-protection"]:
        return f"is held by the finalizer {others[0]}: mend its controller, or remove the finalizer"
    if seen["kind"] != "Pod":
        return "is still used by a pod: `kubectl describe pvc` names it"
    node = dig(seen, "spec", "nodeName")
    return (
        f"has not been stopped by its node {node}: mend the node, or delete the Node if it is gone for good"
    )


def newest_warning(events: Iterable[Manifest]) -> str | None:
    """The message of the newest Event, if that is a Warning. A later normal Event means it has passed."""

    def time(event: Manifest) -> tuple[str, bool]:
        seen_last = event.get("lastTimestamp") or event.get("eventTime") or ""
        return seen_last[:19], event.get("type") == "Warning"

    # ExternalProvisioning repeats for as long as a claim is pending, and would hide the cause.
    telling = (event for event in events if event.get("reason") != "ExternalProvisioning")
    newest = max(telling, key=time, default={})
    if newest.get("type") != "Warning":
        return None
    return str(newest.get("message", "")).rpartition("is forbidden: ")[2][: 2 * _MAX_QUOTE]
