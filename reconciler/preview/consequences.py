"""What a change means for what is running."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from reconciler.driver import CreationSimulator, Forecast, Simulator
from reconciler.engine.evaluate import Evaluation
from reconciler.inputs.pack_set import driver_faults
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import CLAIM, RBAC_GROUP
from reconciler.manifests.objects import Manifest, dig
from reconciler.manifests.secrets import Redactor
from reconciler.plan import volumes
from reconciler.plan.changes import Change, Verb
from reconciler.plan.immutable import deletion_loses_data
from reconciler.preview.report import Concern, Consequence, ResourceDiff

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
_GRANTS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")


def resource_diff(
    item: InputResource, changes: Sequence[Change], consequences: Sequence[Consequence], redactor: Redactor
) -> ResourceDiff:
    """Adds what follows from each change, and hides secret values."""
    has_steps = any(each.steps for each in consequences)
    implied = [each for change in changes for each in consequences_of(change, has_steps=has_steps)]
    hidden = [replace(each, message=redactor.text(each.message)) for each in consequences]
    return ResourceDiff(item.id, tuple(changes), tuple(dict.fromkeys(hidden + implied)), item.ancestors)


def forecast(evaluation: Evaluation, changes: Sequence[Change]) -> Forecast[Any] | None:
    """Asks the driver which steps it will take. Raises InputError if the driver fails."""
    if not isinstance(driver := evaluation.pack.driver, Simulator):
        return None
    restarted = {change.id.name for change in changes if change.changes_pod_template}
    with driver_faults():
        return driver.simulate(
            evaluation.resource, evaluation.observed.facts, evaluation.manifests, restarted
        )


def steps_of_creation(evaluation: Evaluation) -> list[Consequence]:
    """Raises InputError if the driver fails."""
    if not isinstance(driver := evaluation.pack.driver, CreationSimulator):
        return []
    with driver_faults():
        return steps_of(driver.simulate_creation(evaluation.resource, evaluation.manifests))


def steps_of(planned: Forecast[Any] | None) -> list[Consequence]:
    return (
        [Consequence(Concern.STEPS, planned.remark, tuple(planned.steps))]
        if planned and planned.steps
        else []
    )


def consequences_of(change: Change, *, has_steps: bool = False) -> Iterator[Consequence]:
    name, before, after = change.id.short, change.before or {}, change.after or {}
    has_pods = change.id.group == "apps" and change.id.kind in _WORKLOADS and _replicas(before) != 0
    # The last version's migration goes with every release, and a warning each time would be ignored.
    if change.verb is Verb.DELETE and not marks.is_set(before, names.RUN_ONCE):
        yield Consequence(Concern.DELETE, f"{name} will be deleted" + ", and its pods stopped" * has_pods)
        if deletion_loses_data(before):
            yield Consequence(Concern.DATA_AT_RISK, f"deleting {name} deletes the data that it holds")
    elif change.verb is Verb.RECREATE:
        yield Consequence(
            Concern.RECREATE, f"{name} will be deleted and created again" + ", with its pods" * has_pods
        )
    elif change.verb is Verb.UPDATE and has_pods:
        yield from _for_pods(change, before, after, has_steps)
    elif change.id.group_kind == CLAIM.group_kind and volumes.is_smaller(
        *map(volumes.size_of, (before, after))
    ):
        message = (
            f"{name} grows to {volumes.size_of(after)} with no restart, if its storage class allows that"
        )
        yield Consequence(Concern.NOTE, message)
    is_grant = change.id.group == RBAC_GROUP and change.id.kind in _GRANTS
    if is_grant and (
        change.verb is Verb.CREATE
        or any(field.path[0] in ("rules", "roleRef") and field.after for field in change.fields)
    ):
        yield Consequence(Concern.PERMISSION, f"the reconciler must itself have all that {name} grants")


def _replicas(workload: Manifest) -> int:
    replicas = dig(workload, "spec", "replicas")
    return replicas if isinstance(replicas, int) else 1


def _for_pods(change: Change, before: Manifest, after: Manifest, has_steps: bool) -> Iterator[Consequence]:
    name = change.id.short
    if change.changes_pod_template and _replicas(after):
        if has_steps:
            yield Consequence(Concern.RESTART, f"the pods of {name} will restart, in the steps shown")
        elif dig(after, "spec", "updateStrategy", "type") == "OnDelete":
            yield Consequence(
                Concern.RESTART, f"the pods of {name} must be restarted to get this change (OnDelete)"
            )
        elif dig(after, "spec", "strategy", "type") == "Recreate":
            yield Consequence(Concern.RESTART, f"the pods of {name} will restart, all at once")
        else:
            yield Consequence(Concern.RESTART, f"the pods of {name} will restart")
    if not _replicas(after):
        yield Consequence(Concern.RESTART, f"all pods of {name} will stop")
    deletes_claims = dig(after, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
    if deletes_claims and _replicas(after) < _replicas(before):
        yield Consequence(
            Concern.DATA_AT_RISK, f"scaling {name} down deletes the claims of the pods that stop"
        )
