"""Turns a rendered object into the body of an apply."""

from functools import reduce

from reconciler.manifests import marks, names
from reconciler.manifests.kinds import CLAIM, RBAC_GROUP
from reconciler.manifests.objects import Json, Kind, Manifest, clone_without_nulls
from reconciler.manifests.paths import FieldPath, Item
from reconciler.manifests.secrets import move_string_data
from reconciler.plan import fieldsets, volumes
from reconciler.plan.fieldsets import ABSENT, FieldSet


def left_paths(manifest: Manifest) -> list[FieldPath]:
    paths = marks.left_to_others(manifest)
    return [("data", *path[1:]) if path[0] == "stringData" else path for path in paths]


def apply_body(rendered: Manifest, owner: Manifest, live: Manifest | None) -> Manifest:
    body = move_string_data(clone_without_nulls(rendered))
    if owner["metadata"].get("uid") and not marks.is_set(body, names.KEEP):
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        body["metadata"]["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
    if live is None:
        return body
    for path in [*left_paths(body), *_grown_by_others(body, live)]:
        _leave(body, live, fieldsets.our_fields(live, any_version=True), fieldsets.all_fields(live), path)
    _drop_what_controllers_fill(body, live)
    return volumes.without_growth(live, body)


def _grown_by_others(body: Manifest, live: Manifest) -> list[FieldPath]:
    """A claim cannot shrink, so one that someone has made larger than we ask is no difference."""
    is_larger = Kind.of(live) == CLAIM and volumes.is_smaller(volumes.size_of(body), volumes.size_of(live))
    return [volumes.SIZE] if is_larger and fieldsets.managers_of(live, volumes.SIZE) else []


def _drop_what_controllers_fill(body: Manifest, live: Manifest) -> None:
    """An empty value that a controller has filled, such as a webhook's `caBundle`, was a placeholder."""
    if _denies_by_being_empty(body):
        return
    for entry in fieldsets.entries(live):
        is_a_controller = entry.get("manager") != names.FIELD_MANAGER and not fieldsets.is_manual(entry)
        if not (is_a_controller and fieldsets.is_comparable(entry, live)):
            continue
        for *parents, key in fieldsets.to_paths(entry.get("fieldsV1") or {}):
            parent = reduce(fieldsets.child, parents, body)
            is_empty = key[0] == "f" and fieldsets.child(parent, key) in ([], "")
            if is_empty and reduce(fieldsets.child, [*parents, key], live) not in ([], "", ABSENT):
                del parent[key[2:]]


def _denies_by_being_empty(body: Manifest) -> bool:
    """In a policy or a role, an empty list means that nothing is allowed."""
    is_rbac = Kind.of(body).group == RBAC_GROUP
    return body["kind"].endswith("Policy") or (is_rbac and "aggregationRule" not in body)


def _leave(
    body: Json, live: Json, ours: FieldSet | None, everyones: FieldSet | None, path: FieldPath
) -> None:
    """The template's value is only the first one. What we still own there is applied as it is now:
    leaving it out would remove it. `everyones` is empty inside a value that can only be applied whole.
    """
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        if isinstance(body, dict) and isinstance(live, dict):
            _leave_field(body, live, ours, everyones, step, rest)
    elif isinstance(body, list) and isinstance(live, list):
        _leave_items(body, live, ours, everyones, step, rest)


def _descend(fields: FieldSet | None, key: str | None) -> FieldSet | None:
    return fields.get(key or "") if fields else fields


def _still_ours(live: Json, ours: FieldSet | None, is_inside_leaf: bool) -> Json:
    if is_inside_leaf:
        return live
    return ABSENT if ours is None or live is ABSENT else fieldsets.extract(live, ours)


def _leave_field(
    body: Manifest,
    live: Manifest,
    ours: FieldSet | None,
    everyones: FieldSet | None,
    name: str,
    rest: FieldPath,
) -> None:
    key, current = f"f:{name}", live.get(name, ABSENT)
    our_part = (ours or {}).get(key)
    if not rest:
        body[name] = _still_ours(current, our_part, everyones == {})
        if body[name] is ABSENT:
            del body[name]
    elif isinstance(current, dict | list):
        was_rendered = name in body
        _leave(body.setdefault(name, type(current)()), current, our_part, _descend(everyones, key), rest)
        if not was_rendered and not body[name]:
            del body[name]


def _leave_items(
    body: list[Json],
    live: list[Json],
    ours: FieldSet | None,
    everyones: FieldSet | None,
    step: int | Item,
    rest: FieldPath,
) -> None:
    for index, current in enumerate(live):
        if index != step and not (isinstance(step, Item) and step.matches(current)):
            continue
        key = fieldsets.key_of(current, everyones or {})
        our_part = (ours or {}).get(key or "")
        place = _counterpart(body, current, key, index)
        if rest:
            if place is not None:
                _leave(body[place], current, our_part, _descend(everyones, key), rest)
            continue
        kept = _still_ours(current, our_part, everyones == {})
        start = len(body) if place is None else place
        body[start : start + 1] = [] if kept is ABSENT else [kept]


def _counterpart(body: list[Json], live_item: Json, key: str | None, index: int) -> int | None:
    if key is None and isinstance(live_item, dict) and "name" in live_item:
        named = Item.of(live_item, ("name",))
        return next((at for at, item in enumerate(body) if named.matches(item)), None)
    if key is None:
        return index if index < len(body) else None
    return next((at for at, item in enumerate(body) if fieldsets.matches(item, key)), None)
