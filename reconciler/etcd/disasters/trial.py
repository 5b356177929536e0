"""Before a recovery stops a member, a Job without work shows that the recovery's pods would be admitted."""

import re
from collections.abc import Sequence
from fractions import Fraction

from reconciler.etcd.state import recovery_source
from reconciler.etcd.state.cluster import ClusterState, RecoveryPhase
from reconciler.etcd.state.jobs import TASK_LABEL, Task, TaskKind
from reconciler.etcd.state.pod_failures import scheduler_message
from reconciler.manifests.objects import Manifest, dig
from reconciler.manifests.quantity import parse_quantity

_OVER_QUOTA = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")


def tasks(state: ClusterState) -> list[Task]:
    if state.recovery_phase is not RecoveryPhase.CHECKING:
        return []
    return [Task(TaskKind.TRIAL, recovery_source.token(state))]


def has_passed(state: ClusterState, desired: Sequence[Manifest]) -> bool:
    (task,) = tasks(state)
    # The first release's pack has no such Job.
    if all(dig(item, "metadata", "labels", TASK_LABEL) != task.id for item in desired):
        return True
    run = state.facts.run_of(task.id)
    if run.pod and re.search("Insufficient (cpu|memory)|Too many pods", scheduler_message(run.pod) or ""):
        return True  # it was admitted, and the members are about to make room
    refusal = state.facts.warnings.get(f"Job/{run.name}")
    return run.has_succeeded or (refusal is not None and _fits_without_the_members(state, refusal.text))


def _fits_without_the_members(state: ClusterState, refusal: str) -> bool:
    """Quotas are checked last, so a pod that only exceeds one has met every other rule."""
    if (match := _OVER_QUOTA.search(refusal)) is None:
        return False
    requested, used, limited = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in match.groups())
    pods = [pod.manifest for pod in state.facts.pods.values()]
    return all(
        _amount(requested[name]) + _amount(used.get(name)) - sum(_usage(pod, name) for pod in pods)
        <= _amount(limited.get(name))
        for name in requested
    )


def _amount(quantity: object) -> Fraction:
    return parse_quantity(quantity) or Fraction(0)


def _usage(pod: Manifest, name: str) -> Fraction:
    if name in ("pods", "count/pods"):
        return Fraction(1)
    section, resource = ("limits" if name.startswith("limits.") else "requests"), name.split(".", 1)[-1]
    sidecars = [
        item for item in pod["spec"].get("initContainers", ()) if item.get("restartPolicy") == "Always"
    ]
    containers = [*pod["spec"]["containers"], *sidecars]
    return sum((_amount(dig(item, "resources", section, resource)) for item in containers), Fraction(0))
