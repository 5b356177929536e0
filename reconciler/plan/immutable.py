"""Tells a change to an immutable field from any other refusal, and whether recreating may answer it."""

import re
from collections.abc import Sequence

from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, dig
from reconciler.manifests.paths import format_path
from reconciler.plan.differences import Edit, FieldChange

_IMMUTABLE = re.compile(
    r"immutable|may not (be )?change|cannot change|updates to .* are forbidden|may not be updated"
)
_HOLDS_DATA = {
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
}
# The fields that cannot change, and the exceptions among them.
_KNOWN_IMMUTABLE = {
    ("", "PersistentVolumeClaim"): ("spec", "spec.resources.requests spec.volumeAttributesClassName"),
    ("", "Secret"): ("type", ""),
    ("", "Service"): ("spec.clusterIP", ""),
    ("apps", "DaemonSet"): ("spec.selector", ""),
    ("apps", "Deployment"): ("spec.selector", ""),
    ("apps", "ReplicaSet"): ("spec.selector", ""),
    ("apps", "StatefulSet"): (
        "spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates",
        "",
    ),
    ("batch", "Job"): ("spec.selector spec.template spec.completionMode spec.podFailurePolicy", ""),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): ("roleRef", ""),
    ("rbac.authorization.k8s.io", "RoleBinding"): ("roleRef", ""),
    ("storage.k8s.io", "StorageClass"): ("parameters provisioner reclaimPolicy volumeBindingMode", ""),
}


def is_about_immutable_fields(error: ApiError) -> bool:
    """Only if that is all that is wrong: otherwise the new object would be refused too."""
    # An invalid value is repeated before the server's own words, and could say anything.
    wordings = [
        cause.message if cause.reason == "FieldValueForbidden" else re.split(r'["}\]]: ', cause.message)[-1]
        for cause in error.causes
    ]
    # An admission policy names no field. Recreating would get around it.
    names_fields = bool(error.causes) and all(cause.field for cause in error.causes)
    return error.code == 422 and names_fields and all(map(_IMMUTABLE.search, wordings))


def name_fields(error: ApiError, changed: Sequence[FieldChange]) -> list[str]:
    """The server may name only `spec`, and list in its message the fields that can change."""
    named: list[str] = []
    for cause in error.causes:
        mutable = re.findall(r"'(\w+)'", cause.message.partition("other than")[2])
        if "except resources.requests" in cause.message:
            mutable = ["resources", "volumeAttributesClassName"]
        paths = [format_path(field.path) for field in changed if not set(field.path[1:2]) & set(mutable)]
        under = [path for path in paths if path.startswith((f"{cause.field}.", f"{cause.field}["))]
        named += under or [path for path in paths if cause.field.startswith(path)] or [cause.field]
    return list(dict.fromkeys(named))


def deletion_loses_data(live: Manifest) -> bool:
    deletes_claims = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    return ObjectId.of(live).group_kind in _HOLDS_DATA or deletes_claims


def why_not_recreate(body: Manifest, live: Manifest) -> str | None:
    if deletion_loses_data(live):
        return "revert the change; it is never recreated, because that would lose data"
    if not marks.is_set(body, names.RECREATE):
        return f'revert the change, delete the object, or have the template set {names.RECREATE}: "true"'
    return None


def predict_immutable(before: Manifest, changed: Sequence[FieldChange]) -> list[str]:
    """The changed fields that are known to be immutable. Only the server knows them all."""
    group, kind, *_ = ObjectId.of(before)
    frozen, exceptions = _KNOWN_IMMUTABLE.get((group, kind), ("", ""))
    if (group, kind) in (("", "ConfigMap"), ("", "Secret")) and before.get("immutable"):
        frozen += " data binaryData immutable"

    def is_under(path: str, parents: str) -> bool:
        return any(re.match(rf"{re.escape(parent)}($|[.\[])", path) for parent in parents.split())

    paths = (format_path(field.path) for field in changed if not _only_states_a_default(field))
    return [path for path in paths if is_under(path, frozen) and not is_under(path, exceptions)]


def _only_states_a_default(field: FieldChange) -> bool:
    return field.edit is not Edit.REPLACE and (field.before or field.after) in ("OrderedReady", "Opaque")
