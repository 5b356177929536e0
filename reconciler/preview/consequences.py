"""What a change means for what is running."""

from collections.abc import Iterator

from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, dig
from reconciler.plan.changes import Change, Verb
from reconciler.plan.immutable import deletion_loses_data
from reconciler.preview.report import Concern, Consequence

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
_GRANTS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")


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
    is_grant = change.id.group == "rbac.authorization.k8s.io" and change.id.kind in _GRANTS
    if is_grant and (
        change.verb is Verb.CREATE
        or any(field.path[0] in ("rules", "roleRef") and field.after for field in change.fields)
    ):
        yield Consequence(Concern.PERMISSION, f"the reconciler must itself have all that {name} grants")


def _replicas(workload: Manifest) -> int:
    replicas = dig(workload, "spec", "replicas")
    return replicas if isinstance(replicas, int) else 1


def changes_pod_template(change: Change) -> bool:
    is_workload = change.id.group == "apps" and change.id.kind in _WORKLOADS
    return is_workload and any(field.path[:2] == ("spec", "template") for field in change.fields)


def _for_pods(change: Change, before: Manifest, after: Manifest, has_steps: bool) -> Iterator[Consequence]:
    name = change.id.short
    if changes_pod_template(change) and _replicas(after):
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
