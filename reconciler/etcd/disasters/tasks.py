"""All the Jobs that should exist now."""

from reconciler.etcd.actions import RunAgain, Step
from reconciler.etcd.disasters import backups, recovery, restoring
from reconciler.etcd.disasters.jobs import Task
from reconciler.etcd.survey import Survey


def wanted(found: Survey) -> list[Task]:
    return [*restoring.tasks(found), *recovery.tasks(found), *filter(None, [backups.before_upgrade(found)])]


def run_again(found: Survey) -> Step | None:
    """A result is in the Job's pod, and is never guessed."""
    for task in wanted(found):
        run = found.facts.run_of(task.id)
        if (
            run.has_succeeded
            and not run.message
            and task.kind in ("look", "compare")
            and run.is_old(found.facts.now)
        ):
            return RunAgain(
                reason="JobRepeated", message=f"deleted {run.name}, whose pod is gone", job=run.job
            )
    return None
