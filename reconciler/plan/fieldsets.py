"""Reads `metadata.managedFields`: which manager owns which fields.

A field set is a tree. Its keys are `f:NAME` for a field, `k:{KEYS}` for an item of a keyed list,
`v:VALUE` for a member of a set, and `.` for the node itself. A leaf is owned whole.
The tree also shows how the server merges each list, so no schema is needed here.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import orjson

from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Json, Manifest, same
from reconciler.manifests.paths import FieldPath, Item

FieldSet = dict[str, Any]
SetPath = tuple[str, ...]

ABSENT: Any = object()


def entries(live: Manifest) -> list[Manifest]:
    listed: list[Manifest] = live["metadata"].get("managedFields") or []
    return listed


def is_ours(entry: Manifest, subresource: str | None = None, manager: str = FIELD_MANAGER) -> bool:
    is_our_apply = entry.get("manager") == manager and entry.get("operation") == "Apply"
    return is_our_apply and entry.get("subresource") == subresource


def is_manual(entry: Manifest) -> bool:
    """A person's tool, as opposed to a controller. `kubectl rollout restart` must not be undone."""
    manager = entry.get("manager") or ""
    is_kubectl = manager.startswith("kubectl") and manager != "kubectl-rollout"
    return is_kubectl or manager in ("helm", "before-first-apply")


def is_comparable(entry: Manifest, live: Manifest) -> bool:
    """Whether the entry is for the live object's API version, and not for its status."""
    return bool(entry.get("subresource") != "status" and entry.get("apiVersion") == live["apiVersion"])


def our_fields(
    live: Manifest, subresource: str | None = None, manager: str = FIELD_MANAGER, *, any_version: bool = False
) -> FieldSet:
    """Empty if we applied another version, whose fields may have other names, unless `any_version`."""
    for entry in entries(live):
        if is_ours(entry, subresource, manager) and (
            any_version or entry.get("apiVersion") == live["apiVersion"]
        ):
            return entry.get("fieldsV1") or {}
    return {}


def all_fields(live: Manifest) -> FieldSet:
    return to_tree(path for entry in entries(live) for path in to_paths(entry.get("fieldsV1") or {}))


def to_paths(fields: FieldSet, at: SetPath = ()) -> Iterator[SetPath]:
    for key, child in fields.items():
        if key == ".":
            yield at
        elif child:
            yield from to_paths(child, (*at, key))
        else:
            yield (*at, key)


def to_tree(paths: Iterable[SetPath]) -> FieldSet:
    tree: FieldSet = {}
    for path in sorted(set(paths), key=len, reverse=True):
        node = tree
        for key in path:
            node = node.setdefault(key, {})
        if node:
            node["."] = {}
    return tree


@lru_cache(maxsize=4096)
def _decoded(key: str) -> Json:
    return orjson.loads(key[2:])


def matches(item: Json, key: str) -> bool:
    """A key field that the item leaves out has its default, which for a port's protocol is TCP."""
    wanted = _decoded(key)
    if key[0] == "v":
        return same(item, wanted)
    return isinstance(item, dict) and all(
        item.get(field, "TCP" if field == "protocol" else value) == value for field, value in wanted.items()
    )


def key_of(item: Json, fields: FieldSet) -> str | None:
    return next((key for key in fields if key[0] in "kv" and matches(item, key)), None)


def with_key_defaults(body: Json, ours: FieldSet) -> Json:
    """Fills in defaulted list keys, such as `protocol`: those in an item's key that we do not own."""
    if isinstance(body, dict):
        return (
            {name: with_key_defaults(item, ours.get(f"f:{name}", {})) for name, item in body.items()}
            if ours
            else body
        )
    if not isinstance(body, list) or not key_fields(ours):
        return body
    defaults = {
        field: value
        for key, owned in ours.items()
        if key[0] == "k"
        for field, value in _decoded(key).items()
        if f"f:{field}" not in owned
    }
    filled = (defaults | item if isinstance(item, dict) else item for item in body)
    return [with_key_defaults(item, ours.get(key_of(item, ours) or "", {})) for item in filled]


def key_fields(fields: FieldSet) -> tuple[str, ...]:
    """The names of the fields that identify this list's items, if it is keyed."""
    return next((tuple(_decoded(key)) for key in fields if key[0] == "k"), ())


def child(value: Json, key: str) -> Json:
    if key[0] == "f":
        return value.get(key[2:], ABSENT) if isinstance(value, dict) else ABSENT
    return next((item for item in value if matches(item, key)), ABSENT) if isinstance(value, list) else ABSENT


def contains(value: Json, path: SetPath) -> bool:
    for key in path:
        value = child(value, key)
    return value is not ABSENT


def extract(value: Json, fields: FieldSet) -> Json:
    """The part of the value that the set covers."""
    if not fields:
        return value
    if isinstance(value, dict):
        return {
            name: extract(item, fields[f"f:{name}"]) for name, item in value.items() if f"f:{name}" in fields
        }
    if isinstance(value, list):
        return [extract(item, fields[key]) for item in value if (key := key_of(item, fields))]
    return value


def set_path(value: Json, fields: FieldSet, path: FieldPath) -> SetPath | None:
    """Where a field of the value is in the set. Inside a leaf that is the leaf; None if it is not there."""
    keys: list[str] = []
    for step in path:
        if keys and not fields:
            break
        if isinstance(step, str):
            key, value = f"f:{step}", child(value, f"f:{step}")
        else:
            items = enumerate(value) if isinstance(value, list) else ()
            matching = (
                item for at, item in items if at == step or (isinstance(step, Item) and step.matches(item))
            )
            value = next(matching, ABSENT)
            key = key_of(value, fields) or ""
        if key not in fields:
            return None
        keys.append(key)
        fields = fields[key]
    return tuple(keys)


def managers_of(live: Manifest, path: FieldPath) -> tuple[str, ...]:
    """The other managers that own the field or a part of it."""
    names = (
        entry.get("manager") or "an unnamed client"
        for entry in entries(live)
        if entry.get("manager") != FIELD_MANAGER and set_path(live, entry.get("fieldsV1") or {}, path)
    )
    return tuple(dict.fromkeys(names))
