"""Finds strays: unwanted fields that an apply leaves, because kubectl or Helm also owns them."""

from reconciler.manifests.kinds import CLAIM
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Kind, Manifest
from reconciler.manifests.paths import select
from reconciler.plan import fieldsets
from reconciler.plan.desired import left_paths
from reconciler.plan.fieldsets import SetPath
from reconciler.plan.immutable import is_known_immutable

Strays = frozenset[SetPath]


def _is_manual(entry: Manifest, live: Manifest) -> bool:
    return fieldsets.is_manual(entry) and fieldsets.is_comparable(entry, live)


def _is_our_rewrite(entry: Manifest) -> bool:
    """Whether this is the Update entry that `Client.rewrite` leaves beside our Apply entry."""
    return entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Update"


def entries_with_possible_strays(live: Manifest) -> list[Manifest]:
    return [entry for entry in fieldsets.entries(live) if _is_manual(entry, live) or _is_our_rewrite(entry)]


def find_strays(body: Manifest, live: Manifest, *, with_additions: bool) -> Strays:
    """What the body lacks and an apply would leave: fields that we have dropped, and people's additions."""
    unwanted = [
        (path, with_additions and not _is_our_rewrite(entry))
        for entry in entries_with_possible_strays(live)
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
        if (path in ours or (is_addition and _is_removable(path, live)))
        and not any(path[: len(other)] == other[: len(path)] for other in left)
    )


def _is_removable(path: SetPath, live: Manifest) -> bool:
    """False for metadata, status and immutable fields, such as an adopted claim's storage class."""
    fields = ".".join(key[2:] for key in path if key[0] == "f")
    is_fixed = is_known_immutable(live, fields) or (Kind.of(live) == CLAIM and path[0] == "f:spec")
    return path[0] not in ("f:metadata", "f:status") and not is_fixed


def entries_without(live: Manifest, strays: Strays) -> list[Manifest]:
    """`managedFields` with the strays removed from manual managers. Controllers keep theirs."""
    result = []
    for entry in fieldsets.entries(live):
        if _is_manual(entry, live):
            kept = set(fieldsets.to_paths(entry.get("fieldsV1") or {})) - strays
            result += [entry | {"fieldsV1": fieldsets.to_tree(kept)}] if kept else []
        elif not _is_our_rewrite(entry):
            result.append(entry)
    return result
