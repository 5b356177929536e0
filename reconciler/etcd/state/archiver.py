"""The archiver's Deployment and pod, and what it says of the archive."""

from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.driver import ApiError, Cluster
from reconciler.etcd.state.pod_failures import (
    container_statuses,
    exit_message,
    why_unscheduled,
    why_waiting,
)
from reconciler.manifests.kinds import DEPLOYMENT, POD
from reconciler.manifests.objects import Manifest, condition, dig, is_being_deleted

_COMPONENT = "app.kubernetes.io/component"
_MAX_MESSAGE = 400


@dataclass(frozen=True)
class ArchiveReport:
    # None until the archiver has read the store.
    lag_seconds: int | None = None
    problem: str = ""
    # The fields of status.archive that say what can be restored. Empty while the archive continues no backup.
    extent: Manifest = field(default_factory=dict)


@dataclass(frozen=True)
class Archiver:
    # Its newest pod, if that runs.
    pod: Manifest | None = None
    # Why none runs. Empty while one is only starting.
    problem: str = ""
    # None if it gave no answer.
    report: ArchiveReport | None = None


def read_archiver(cluster: Cluster) -> Archiver | None:
    """None if there is no Deployment, or if Deployments cannot be listed."""
    with suppress(ApiError):
        for deployment in filter(_is_archiver, cluster.related(DEPLOYMENT)):
            pods = sorted(
                filter(_is_archiver, cluster.related(POD)),
                key=lambda pod: pod["metadata"]["creationTimestamp"],
            )
            if not pods:
                refusal = condition(deployment, "ReplicaFailure").get("message", "")
                return Archiver(problem=refusal and f"has no pod: {refusal[:_MAX_MESSAGE]}")
            is_running = any("running" in status.get("state", {}) for status in _statuses(pods[-1]))
            return Archiver(pod=pods[-1]) if is_running else Archiver(problem=_why_not_running(pods[-1]))
    return None


def _is_archiver(item: Manifest) -> bool:
    return dig(item, "metadata", "labels", _COMPONENT) == "archiver" and not is_being_deleted(item)


def _statuses(pod: Manifest) -> list[Manifest]:
    return [status for status in container_statuses(pod) if status["name"] == "archiver"]


def _why_not_running(pod: Manifest) -> str:
    for status in container_statuses(pod):
        if waiting := why_waiting(status):
            return waiting
        end = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
        if end.get("exitCode"):
            return f"has stopped: {exit_message(end, _MAX_MESSAGE)}"
    return why_unscheduled(pod) or ""
