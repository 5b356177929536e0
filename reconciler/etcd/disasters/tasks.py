"""All the Jobs that should exist now, and the deletion of those that are in the way."""

from collections.abc import Iterator

from reconciler.etcd.actions.objects import DeleteJob, Step
from reconciler.etcd.disasters import backups, recovery, restoring, scheduled, trial
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.jobs import SCHEDULED_BACKUP, SCHEDULED_DRILL, Task


def wanted(state: ClusterState) -> list[Task]:
    """The tasks of the kinds that every version of the pack can render, which excludes trials."""
    snapshots = filter(None, [backups.before_upgrade(state), backups.on_request(state)])
    return [*restoring.tasks(state), *recovery.tasks(state), *snapshots]


def delete_jobs(state: ClusterState) -> Iterator[Step]:
    if not state.facts.runs:
        return
    wanted_ids, now = {task.id for task in (*wanted(state), *trial.tasks(state))}, state.facts.now
    for run in state.facts.runs:
        if run.task in (SCHEDULED_BACKUP, SCHEDULED_DRILL):
            # A CronJob starts no Job while one is running.
            if run.is_held_by_sidecar and run.is_old(now) and scheduled.is_in_status(state, run):
                message = f"deleted {run.name}, which had ended but for a sidecar"
                yield DeleteJob(reason="JobEnded", message=message, job=run.job)
        elif run.task not in wanted_ids:
            # The engine prunes nothing while any object cannot be applied, and a Job's pod holds its claim.
            yield DeleteJob(reason="JobEnded", message=f"deleted {run.name}", job=run.job, is_announced=False)
        elif run.has_lost_its_result and run.is_old(now) and run.task != backups.requested_task(state).id:
            # The result went with the pod, so the Job has to run again. A request fails instead.
            yield DeleteJob(
                reason="JobRepeated", message=f"deleted {run.name}, whose pod is gone", job=run.job
            )
