"""Tells a change to an immutable field from any other refusal, and whether recreating may answer it."""

import re
from collections.abc import Sequence

from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, dig
from reconciler.manifests.paths import format_path
from reconciler.plan import volumes
from reconciler.plan.differences import Edit, FieldChange

_IMMUTABLE = re.compile(
    r"immutable|may not (be )?change|cannot change|updates to .* are forbidden|may not be updated"
)
# The field that the server names for a rule on a custom resource as a whole.
_WHOLE_OBJECT = "<nil>"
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


def names_only_fields(error: ApiError) -> bool:
    """An admission policy's refusal names no field, and recreating must not get around it."""
    return error.code == 422 and bool(error.causes) and all(cause.field for cause in error.causes)


def says_immutable(error: ApiError) -> bool:
    """In the words of Kubernetes' own kinds, and about every field: otherwise a new object fails too."""
    # An invalid value is repeated before the server's own words, and could say anything.
    wordings = [
        cause.message if cause.reason == "FieldValueForbidden" else re.split(r'["}\]]: ', cause.message)[-1]
        for cause in error.causes
    ]
    return names_only_fields(error) and all(map(_IMMUTABLE.search, wordings))


def name_fields(error: ApiError, changed: Sequence[FieldChange]) -> list[str]:
    """The server may name only `spec`, and list in its message the fields that can change."""
    named: list[str] = []
    for cause in error.causes:
        mutable = re.findall(r"'(\w+)'", cause.message.partition("other than")[2])
        if "except resources.requests" in cause.message:
            mutable = ["resources", "volumeAttributesClassName"]
        paths = [format_path(field.path) for field in changed if not set(field.path[1:2]) & set(mutable)]
        under = [path for path in paths if cause.field == _WHOLE_OBJECT or _is_under(path, cause.field)]
        named += under or [path for path in paths if cause.field.startswith(path)] or [cause.field]
    return list(dict.fromkeys(named))


def deletion_loses_data(live: Manifest) -> bool:
    deletes_claims = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    return ObjectId.of(live).group_kind in _HOLDS_DATA or deletes_claims


def why_refused(before: Manifest, after: Manifest, fields: Sequence[str]) -> str | None:
    """What to do about a change to these immutable fields. None if the object may be recreated for it."""
    if marks.is_set(after, names.RECREATE) and not deletion_loses_data(before):
        return None
    remedy = f'revert the change, delete the object, or have the template set {names.RECREATE}: "true"'
    if deletion_loses_data(before):
        remedy = "revert the change; it is never recreated, because that would lose data"
    if list(fields) == ["spec"] and dig(before, "status", "phase") == "Pending":
        remedy = "a claim can grow only once it has a volume, so set the size back until then"
    why = volumes.why_it_cannot_shrink(before, after) or f"{', '.join(fields)} cannot change: {remedy}"
    return f"{ObjectId.of(after).short}: {why}"


def predict_immutable(before: Manifest, after: Manifest, changed: Sequence[FieldChange]) -> list[str]:
    """The changed fields that are known to be immutable. Only the server knows them all."""
    paths = (format_path(field.path) for field in changed if not _only_states_a_default(field))
    shrinks = volumes.why_it_cannot_shrink(before, after)
    return [
        path
        for path in paths
        if is_known_immutable(before, path) or (shrinks and path == ".".join(volumes.SIZE))
    ]


def is_known_immutable(live: Manifest, path: str) -> bool:
    group_kind = ObjectId.of(live).group_kind
    frozen, exceptions = _KNOWN_IMMUTABLE.get(group_kind, ("", ""))
    if group_kind in (("", "ConfigMap"), ("", "Secret")) and live.get("immutable"):
        frozen += " data binaryData immutable"
    return _is_under(path, *frozen.split()) and not _is_under(path, *exceptions.split())


def _is_under(path: str, *parents: str) -> bool:
    return any(path == parent or path.startswith((f"{parent}.", f"{parent}[")) for parent in parents)


def _only_states_a_default(field: FieldChange) -> bool:
    return field.edit is not Edit.REPLACE and (field.before or field.after) in ("OrderedReady", "Opaque")
