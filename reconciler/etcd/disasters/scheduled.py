"""Keeps the outcome of Jobs that repeat in status, where it outlasts them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from reconciler.driver import Condition
from reconciler.etcd import diagnosis
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.jobs import JobRun, TaskKind
from reconciler.etcd.state.pod_failures import seconds_of
from reconciler.manifests.objects import Manifest, dig


@dataclass(frozen=True)
class History:
    # The field of status that is named after the Jobs' kind.
    status: Manifest
    # What holds up a Job that began after the last success.
    stuck: str | None

    @classmethod
    def of(cls, state: ClusterState, kind: TaskKind, details: Callable[[JobRun], Manifest]) -> "History":
        """`details` gives what status should say of a Job that succeeded."""
        # Earlier ones are those that a deleted resource of this name left behind.
        created = state.resource.manifest["metadata"].get("creationTimestamp", "")
        runs = [run for run in state.facts.runs if run.kind is kind and run.time > created]
        runs.sort(key=lambda run: run.time)
        status = dict(state.status.get(kind.value, {}))
        for run in runs:
            if run.result and run.time >= status.get("lastSuccessTime", ""):
                status |= {"lastSuccessTime": run.time, **details(run)}
            elif run.failure and run.time > status.get("lastFailureTime", ""):
                status |= {"lastFailureTime": run.time, "lastFailure": run.failure}
        success = status.get("lastSuccessTime", "")
        slow = (run for run in runs if run.is_running and run.is_old(state.facts.now) and run.time >= success)
        stuck = list(filter(None, (diagnosis.job_problem(state, run) for run in slow)))
        return cls(status, stuck[-1] if stuck else None)

    @property
    def has_failed(self) -> bool:
        return bool(self.status.get("lastFailureTime", "") > self.status.get("lastSuccessTime", ""))

    @property
    def success_timestamp(self) -> float:
        return seconds_of(self.status.get("lastSuccessTime", ""))


def is_in_status(state: ClusterState, run: JobRun) -> bool:
    key = "lastSuccessTime" if run.has_succeeded else "lastFailureTime"
    return bool(run.time <= dig(state.status, run.kind.value, key, default=""))


@dataclass(frozen=True)
class Report:
    status: Manifest | None = None
    condition: Condition | None = None
    gauges: Mapping[str, float] = field(default_factory=dict)
