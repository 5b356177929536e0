"""Removes fields that we do not own, by first becoming their owner.

An apply removes only what its own manager owned before. So to remove what someone added by hand,
or a default that no longer fits, the field is moved into our entry of `managedFields` first.
"""

from collections.abc import Iterable

from reconciler.manifests.api_error import ApiError
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.paths import parse_path, select
from reconciler.plan import fieldsets
from reconciler.plan.desired import left_paths
from reconciler.plan.fieldsets import SetPath

Claims = frozenset[SetPath]


def _is_manual(entry: Manifest) -> bool:
    """People's tools, as opposed to controllers. `kubectl rollout restart` must not be undone."""
    manager = entry.get("manager") or ""
    is_kubectl = manager.startswith("kubectl") and manager != "kubectl-rollout"
    return (is_kubectl or manager in ("helm", "before-first-apply")) and entry.get("subresource") != "status"


def manual_fields(body: Manifest, live: Manifest, *, with_additions: bool) -> Claims:
    """What people's tools own and the body lacks: fields that we have dropped, and their additions."""
    theirs = {
        path
        for entry in fieldsets.entries(live)
        if _is_manual(entry) and entry.get("apiVersion") == live["apiVersion"]
        for path in fieldsets.to_paths(entry.get("fieldsV1") or {})
        if not fieldsets.contains(body, path)
    }
    if not theirs:
        return frozenset()
    ours = set(fieldsets.to_paths(fieldsets.our_fields(live)))
    everyones = fieldsets.all_fields(live)
    places = [place for path in left_paths(body) for place, _ in select(live, path)]
    left = [path for place in places if (path := fieldsets.set_path(live, everyones, place))]
    return frozenset(
        path
        for path in theirs
        if (path in ours or (with_additions and path[0] not in ("f:metadata", "f:status")))
        and not any(path[: len(other)] == other[: len(path)] for other in left)
    )


def obsolete_defaults(error: ApiError, body: Manifest, live: Manifest) -> Claims:
    """Fields that the server forbids and nobody set, such as `rollingUpdate` once the type is `Recreate`."""
    everyones = fieldsets.all_fields(live)
    claims: set[SetPath] = set()
    for cause in error.causes:
        try:
            found = (
                list(select(live, parse_path(cause.field))) if cause.reason == "FieldValueForbidden" else []
            )
        except ValueError:
            continue
        for place, value in found:
            parent = fieldsets.set_path(live, everyones, place[:-1])
            if parent and isinstance(place[-1], str) and not fieldsets.set_path(live, everyones, place):
                path = (*parent, f"f:{place[-1]}")
                if not fieldsets.contains(body, path):
                    claims.update(_paths_under(path, value))
    return frozenset(claims)


def _paths_under(path: SetPath, value: Json) -> Iterable[SetPath]:
    yield path
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths_under((*path, f"f:{name}"), item)


def with_claims(live: Manifest, claims: Claims) -> list[Manifest]:
    """The object's `managedFields`, with the claimed fields ours. Controllers keep their share."""
    result = []
    for entry in fieldsets.entries(live):
        if _is_manual(entry) and entry.get("apiVersion") == live["apiVersion"]:
            kept = set(fieldsets.to_paths(entry.get("fieldsV1") or {})) - claims
            result += [entry | {"fieldsV1": fieldsets.to_tree(kept)}] if kept else []
        elif not fieldsets.is_ours(entry):
            result.append(entry)
    ours = {
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fieldsets.to_tree(claims.union(fieldsets.to_paths(fieldsets.our_fields(live)))),
    }
    return [ours, *result]
