"""The Jobs that the driver asks the templates for, and how they went."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypedDict

from reconciler.driver import ApiError, Cluster
from reconciler.etcd.state.evidence import read_report
from reconciler.etcd.state.pod_failures import (
    container_status,
    container_statuses,
    exit_message,
    seconds_of,
    why_unscheduled,
    why_waiting,
)
from reconciler.etcd.state.records import PREFIX
from reconciler.manifests.kinds import JOB, POD
from reconciler.manifests.objects import Json, Manifest, condition, dig, digest, is_being_deleted

TASK_LABEL = PREFIX + "task"
# The task of every Job that a CronJob makes.
SCHEDULED_BACKUP, SCHEDULED_DRILL = "backup", "drill"
BACKUP_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+-[a-z0-9]+\.db")
DRILL_RESULT = re.compile(
    rf"({BACKUP_NAME.pattern})(?:\+\d+)? revision (\d{{1,19}}|\d(?:\.\d+)?e\+[01]\d) cluster \w*"
)
_FILE_NAME = re.compile(r"\w[\w.:+=-]*", re.ASCII)


class TaskKind(StrEnum):
    BACKUP = "backup"
    # Finds the snapshot that a new cluster would start from.
    LOOK = "look"
    RESTORE = "restore"
    # Makes a new cluster from a survivor's data.
    REBUILD = "rebuild"
    # Sets a volume's data aside, and reports how new it is.
    COMPARE = "compare"
    # Only sets a volume's data aside.
    FENCE = "fence"
    # Deletes the data that was set aside.
    TIDY = "tidy"
    # Does no work, and so shows whether a recovery's pods would run.
    TRIAL = "trial"
    # Restores the newest backup into scratch space.
    DRILL = "drill"
    # Stores a snapshot of the cluster in spec.join.
    JOIN = "join"


# By the kind of task: the container that gives the result, and what a result looks like.
_RESULTS: dict[TaskKind, tuple[str, Callable[[str], object]]] = {
    TaskKind.BACKUP: ("upload", BACKUP_NAME.fullmatch),
    TaskKind.JOIN: ("upload", BACKUP_NAME.fullmatch),
    TaskKind.LOOK: ("look", _FILE_NAME.fullmatch),
    TaskKind.RESTORE: ("install", _FILE_NAME.fullmatch),
    TaskKind.REBUILD: ("install", "survivor".__eq__),
    TaskKind.COMPARE: ("read", read_report),
    TaskKind.FENCE: ("set-aside", "".__eq__),
    TaskKind.TIDY: ("tidy", "".__eq__),
    TaskKind.TRIAL: ("trial", "".__eq__),
    TaskKind.DRILL: ("read", DRILL_RESULT.fullmatch),
}
_MAX_MESSAGE = 400
_CACHE_LAG_SECONDS = 10
# A restore raises the revision by this much for each second since _EPOCH. That outruns real writes,
# so clients never see the revision go back.
_REVISIONS_A_SECOND = 10_000
_EPOCH = 1_700_000_000


class Replay(TypedDict, total=False):
    """How far the archive is replayed. Without a target, to its end, which must not be before `atLeast`."""

    toRevision: int
    toTime: str
    atLeast: int


class TaskDetails(TypedDict, total=False):
    """The keys of a task that templates read, besides `id` and `kind`. None may be renamed."""

    # The member whose volume the Job mounts.
    ordinal: int
    # When this recovery began, and when the last finished one did.
    startTime: str
    lastDoneTime: str
    # For the new cluster: its first member's URL, its token, and how far to raise its revision.
    peerURL: str
    token: str
    bump: int | None
    # Where the snapshot is, its name or "latest", and a pattern for the lineages that "latest" may pick.
    store: Manifest
    snapshot: str
    lineages: str
    # Tells a folder restored from this source from one restored from another.
    sourceID: str
    replay: Replay


@dataclass(frozen=True)
class Task:
    """A Job that the driver wants. Its ID is a digest of its inputs, so a corrected spec gives a new Job."""

    kind: TaskKind
    inputs: Json
    details: TaskDetails = field(default_factory=TaskDetails)

    @property
    def id(self) -> str:
        return f"{self.kind}-{digest([self.inputs, self.details])[:8]}"

    def for_templates(self) -> dict[str, Json]:
        return {"id": self.id, "kind": self.kind.value, **self.details}


@dataclass(frozen=True)
class JobRun:
    """How a task's Job went. With neither a result nor a failure, the outcome is not known yet."""

    task: str
    name: str = ""
    # The termination message of the container that reports for this kind of task, if it is well-formed.
    result: str | None = None
    failure: str | None = None
    # What keeps the Job from running, or why its last attempt failed.
    problem: str = ""
    # When the Job ended, or else when it was created.
    time: str = ""
    # The Job is complete, but the pod that had the result is gone.
    has_lost_its_result: bool = False
    # The work has ended, but a container that a webhook injected keeps the pod running.
    is_held_by_sidecar: bool = False
    # The Job's newest pod.
    pod: Manifest | None = None
    job: Manifest = field(default_factory=dict)

    @property
    def kind(self) -> TaskKind:
        return TaskKind(self.task.partition("-")[0])

    @property
    def has_succeeded(self) -> bool:
        return self.result is not None

    @property
    def is_running(self) -> bool:
        return self.result is None and self.failure is None and not self.has_lost_its_result

    def is_old(self, now: float) -> bool:
        """Enough time has passed for the cache to have the final state of the Job's pod."""
        return now - seconds_of(self.time) > _CACHE_LAG_SECONDS


def revision_bump(time: str) -> int:
    return max(10**9, int(seconds_of(time) - _EPOCH) * _REVISIONS_A_SECOND)


def failure_of(run: JobRun) -> str:
    remedy = "Raise spec.storageSpec.volumeSizeRequest, or delete" if _is_full(run) else "Delete"
    return f"{run.failure}. {remedy} the Job {run.name} to try again"


def _is_full(run: JobRun) -> bool:
    return "no space left" in (run.failure or "").lower()


def with_result(run: JobRun, text: str) -> JobRun:
    """Text that is not a result of that kind of task is a failure."""
    _, is_well_formed = _RESULTS[run.kind]
    if is_well_formed(text):
        return replace(run, result=text)
    return replace(run, failure=f"its result is not understood: {text[:80]!r}")


def read_runs(cluster: Cluster) -> tuple[JobRun, ...] | None:
    """None if Jobs cannot be listed: a cluster that uses none must run without that right."""
    with suppress(ApiError):
        jobs = [job for job in cluster.related(JOB) if _task_of(job).partition("-")[0] in _RESULTS]
        pods = cluster.related(POD) if jobs else []
        return tuple(read_run(job, pods) for job in jobs if not is_being_deleted(job))
    return None


def _task_of(job: Manifest) -> str:
    return str(job["metadata"]["labels"].get(TASK_LABEL, ""))


def read_run(job: Manifest, pods: Iterable[Manifest]) -> JobRun:
    metadata = job["metadata"]
    own = [
        pod
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
        if any(owner["uid"] == metadata["uid"] for owner in pod["metadata"].get("ownerReferences", ()))
    ]
    run = JobRun(
        _task_of(job),
        metadata["name"],
        time=metadata["creationTimestamp"],
        pod=next(iter(own), None),
        job=job,
    )
    container, _ = _RESULTS[run.kind]
    for pod in own:
        end = dig(container_status(pod, container), "state", "terminated", default={})
        statuses = dig(pod, "status", "containerStatuses", default=[])
        is_held_by_sidecar = any("running" in status.get("state", {}) for status in statuses)
        ended = replace(run, time=end.get("finishedAt") or run.time, is_held_by_sidecar=is_held_by_sidecar)
        if end.get("exitCode") == 0:
            return with_result(ended, end.get("message", "").strip())
        # The Job controller never sees this pod fail, so it does not try again.
        if end and is_held_by_sidecar:
            return replace(ended, failure=exit_message(end, _MAX_MESSAGE))
    problem = next(filter(None, (_pod_problem(pod, job) for pod in own)), "")
    if (failed := condition(job, "Failed")).get("status") == "True":
        failure = problem or failed.get("message") or "it failed"
        return replace(run, failure=failure, time=failed["lastTransitionTime"])
    if (complete := condition(job, "Complete")).get("status") == "True":
        return replace(run, has_lost_its_result=True, time=complete["lastTransitionTime"])
    return replace(run, problem=problem)


def _pod_problem(pod: Manifest, job: Manifest) -> str:
    """A sidecar is stopped when the others are done, so its exit status is no failure."""
    spec = job["spec"]["template"]["spec"]
    workers = {
        container["name"]
        for container in (*spec.get("initContainers", ()), *spec["containers"])
        if container.get("restartPolicy") != "Always"
    }
    if dig(pod, "status", "reason") == "Evicted":
        return f"its pod was evicted: {pod['status'].get('message', '')}"[:_MAX_MESSAGE]
    for status in container_statuses(pod):
        if waiting := why_waiting(status):
            return f"its pod {waiting}"
        if status["name"] in workers and (end := dig(status, "state", "terminated", default={})).get(
            "exitCode"
        ):
            return exit_message(end, _MAX_MESSAGE)
    unscheduled = why_unscheduled(pod)
    return f"its pod {unscheduled}" if unscheduled else ""
