"""Fields that people's tools own. An apply cannot remove them: it removes only what it alone had set."""

from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Manifest
from reconciler.manifests.paths import select
from reconciler.plan import fieldsets
from reconciler.plan.desired import left_paths
from reconciler.plan.fieldsets import SetPath

Strays = frozenset[SetPath]


def _is_manual(entry: Manifest, live: Manifest) -> bool:
    """As opposed to a controller. `kubectl rollout restart` must not be undone."""
    manager = entry.get("manager") or ""
    is_kubectl = manager.startswith("kubectl") and manager != "kubectl-rollout"
    is_comparable = entry.get("subresource") != "status" and entry.get("apiVersion") == live["apiVersion"]
    return is_comparable and (is_kubectl or manager in ("helm", "before-first-apply"))


def _is_our_rewrite(entry: Manifest) -> bool:
    """The entry that a rewrite leaves beside that of our apply."""
    return entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Update"


def find_strays(body: Manifest, live: Manifest, *, with_additions: bool) -> Strays:
    """What the body lacks and an apply would leave: fields that we have dropped, and people's additions."""
    unwanted = [
        (path, with_additions and not _is_our_rewrite(entry))
        for entry in fieldsets.entries(live)
        if _is_manual(entry, live) or _is_our_rewrite(entry)
        for path in fieldsets.to_paths(entry.get("fieldsV1") or {})
        if not fieldsets.contains(body, path) and fieldsets.contains(live, path)
    ]
    if not unwanted:
        return frozenset()
    ours = set(fieldsets.to_paths(fieldsets.our_fields(live)))
    everyones = fieldsets.all_fields(live)
    places = [place for path in left_paths(body) for place, _ in select(live, path)]
    left = [path for place in places if (path := fieldsets.set_path(live, everyones, place))]
    return frozenset(
        path
        for path, is_addition in unwanted
        if (path in ours or (is_addition and path[0] not in ("f:metadata", "f:status")))
        and not any(path[: len(other)] == other[: len(path)] for other in left)
    )


def entries_without(live: Manifest, strays: Strays) -> list[Manifest]:
    """`managedFields` once people's tools have let go of the strays. Controllers keep their share."""
    result = []
    for entry in fieldsets.entries(live):
        if _is_manual(entry, live):
            kept = set(fieldsets.to_paths(entry.get("fieldsV1") or {})) - strays
            result += [entry | {"fieldsV1": fieldsets.to_tree(kept)}] if kept else []
        elif not _is_our_rewrite(entry):
            result.append(entry)
    return result
