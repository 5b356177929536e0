"""Keeps `metadata.managedFields` true through a migration, so that each manager's next apply works as before.

The server gives every field that a write changes to the writer. So a migration takes two writes:
one for the values, and one that gives the fields back.
"""

from collections.abc import Callable, Sequence

from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Manifest, Schema
from reconciler.manifests.schemas.validation import field_schema
from reconciler.packs.schema.renames import new_names
from reconciler.plan.fieldsets import SetPath, to_paths, to_tree

MIGRATION_MANAGER = f"{FIELD_MANAGER}-migrate"


def renamed_path(path: SetPath, schema: Schema) -> SetPath:
    if not path:
        return path
    if not path[0].startswith("f:"):
        return (path[0], *renamed_path(path[1:], schema.get("items", {})))
    name = new_names(schema).get(path[0][2:], path[0][2:])
    return (f"f:{name}", *renamed_path(path[1:], field_schema(schema, name) or {}))


def given_back(
    before: Sequence[Manifest],
    now: Sequence[Manifest],
    rename: Callable[[SetPath], SetPath],
    api_version: str | None,
) -> list[Manifest]:
    """The entries without the migration's own. With an `api_version`, all are for that version.

    What another client has taken meanwhile stays with it. A field that nobody owned stays so.
    """
    taken = {path for entry in now if entry.get("manager") == MIGRATION_MANAGER for path in _paths(entry)}
    claims = [(entry, _paths(entry)) for entry in now]
    claims += [(entry, set(map(rename, _paths(entry))) & taken) for entry in before]
    merged: dict[tuple[object, ...], tuple[Manifest, set[SetPath]]] = {}
    for entry, paths in claims:
        if paths and entry.get("manager") != MIGRATION_MANAGER:
            moved = entry | {"apiVersion": api_version or entry["apiVersion"]}
            merged.setdefault(_identity(moved), (moved, set()))[1].update(paths)
    return [entry | {"fieldsV1": to_tree(paths)} for entry, paths in merged.values()]


def _paths(entry: Manifest) -> set[SetPath]:
    return set(to_paths(entry.get("fieldsV1") or {}))


def _identity(entry: Manifest) -> tuple[object, ...]:
    """The server keeps one entry for a manager's applies, and one for its updates in each version."""
    version = entry["apiVersion"] if entry["operation"] == "Update" else None
    return entry.get("manager"), entry["operation"], entry.get("subresource"), version
