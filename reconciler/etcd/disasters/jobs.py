"""The Jobs that the driver asks the templates for, and how they went."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.driver import ApiError, Cluster
from reconciler.etcd.records import PREFIX
from reconciler.etcd.troubles import why_unscheduled, why_waiting
from reconciler.manifests.kinds import JOB, POD
from reconciler.manifests.objects import Json, Manifest, condition, dig, digest, is_being_deleted

_TASK_LABEL = PREFIX + "task"
_MAX_MESSAGE = 400
_CACHE_LAG_SECONDS = 10
# With this many revisions for each second, a later restore overtakes what an earlier one has written since.
_REVISIONS_A_SECOND = 10_000
_EPOCH = 1_700_000_000


@dataclass(frozen=True)
class Task:
    """Its ID changes with all that it depends on, so a corrected spec gives a new Job."""

    kind: str
    inputs: Json
    details: Mapping[str, Json] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"{self.kind}-{digest([self.inputs, self.details])[:8]}"

    def for_templates(self) -> dict[str, Json]:
        return {"id": self.id, "kind": self.kind, **self.details}


@dataclass(frozen=True)
class Run:
    task: str
    name: str = ""
    # None while it runs.
    has_succeeded: bool | None = None
    # When it ended, or else began.
    time: str = ""
    # Its result or its error, or what keeps it from running.
    message: str = ""
    job: Manifest = field(default_factory=dict)

    def is_old(self, now: float) -> bool:
        """By now the cache would have its pod's last state."""
        return now - seconds_of(self.time) > _CACHE_LAG_SECONDS


def seconds_of(time: str | None) -> float:
    return datetime.fromisoformat(time).timestamp() if time else 0


def revision_bump(time: str) -> int:
    return max(10**9, int(seconds_of(time) - _EPOCH) * _REVISIONS_A_SECOND)


def failure_of(run: Run) -> str:
    return f"{run.message or 'it failed'}. Delete the Job {run.name} to try again"


def read_runs(cluster: Cluster) -> tuple[Run, ...]:
    # A cluster that uses no Job must run without the right to list them.
    with suppress(ApiError):
        jobs = [job for job in cluster.related(JOB) if _TASK_LABEL in job["metadata"]["labels"]]
        pods = cluster.related(POD) if jobs else []
        return tuple(_run(job, pods) for job in jobs if not is_being_deleted(job))
    return ()


def _run(job: Manifest, pods: Iterable[Manifest]) -> Run:
    metadata = job["metadata"]
    own = [pod for pod in pods if metadata["uid"] in str(pod["metadata"].get("ownerReferences"))]
    ends = {
        type_: end
        for type_ in ("Complete", "Failed")
        if (end := condition(job, type_)).get("status") == "True"
    }
    has_succeeded = "Complete" in ends if ends else None
    own = [pod for pod in own if (dig(pod, "status", "phase") == "Succeeded") == bool(has_succeeded)]
    words = map(_words, sorted(own, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True))
    message = next(filter(None, words), "") or ends.get("Failed", {}).get("message", "")
    time = next((end["lastTransitionTime"] for end in ends.values()), metadata["creationTimestamp"])
    return Run(
        metadata["labels"][_TASK_LABEL], metadata["name"], has_succeeded, time, message[:_MAX_MESSAGE], job
    )


def _words(pod: Manifest) -> str:
    """Each script says its result or its error in its last line, and etcd's tools say `Error:`."""
    statuses = [
        *dig(pod, "status", "initContainerStatuses", default=[]),
        *dig(pod, "status", "containerStatuses", default=[]),
    ]
    for status in statuses:
        if waiting := why_waiting(status):
            return f"its pod {waiting}: {dig(status, 'state', 'waiting', 'message', default='')}"
        end = dig(status, "state", "terminated", default={})
        is_result = end and status is statuses[-1] and pod["status"].get("phase") == "Succeeded"
        # The sidecar is stopped when the others are done, which is no failure.
        if is_result or (end.get("exitCode") and status["name"] != "replay"):
            lines = end.get("message", "").strip().splitlines() or [f"{status['name']}: {end.get('reason')}"]
            errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
            return str((errors or lines)[-1])
    unscheduled = why_unscheduled(pod)
    return f"its pod {unscheduled}" if unscheduled else ""
