"""Finds what keeps us from being certain that an apply would change nothing.

The server's defaulting is not rebuilt here. Whatever is in doubt is left to a dry run.
"""

from collections.abc import Iterator

from reconciler.manifests.objects import Json, Manifest, same
from reconciler.plan import fieldsets
from reconciler.plan.fieldsets import ABSENT, FieldSet, SetPath

# Where it is, and the live state there: together they tell whether an earlier verdict still holds.
Doubt = tuple[SetPath, Json]


def doubts(body: Manifest, live: Manifest, ours: FieldSet) -> list[Doubt]:
    # What names the object has no owner.
    fields = {key: value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata")}
    if metadata := {
        key: value for key, value in body["metadata"].items() if key not in ("name", "namespace")
    }:
        fields["metadata"] = metadata
    return list(_compare_maps(fields, live, ours, ()))


def _compare(wanted: Json, live: Json, ours: FieldSet, path: SetPath) -> Iterator[Doubt]:
    if not ours:
        # The server drops the empty values of most built-in fields.
        if not (same(wanted, live) or (live is ABSENT and not wanted)):
            yield path, None if live is ABSENT else live
    elif isinstance(wanted, dict):
        yield from _compare_maps(wanted, live if isinstance(live, dict) else {}, ours, path)
    elif isinstance(wanted, list):
        yield from _compare_lists(wanted, live if isinstance(live, list) else [], ours, path)
    else:
        yield path, ours


def _compare_maps(wanted: Manifest, live: Manifest, ours: FieldSet, path: SetPath) -> Iterator[Doubt]:
    owned = 0
    for name, value in wanted.items():
        key = "f:" + name
        if key not in ours:
            yield (*path, key), ["not ours", live.get(name)]
            continue
        owned += 1
        if ours[key] or type(value) is not str or value != live.get(name):
            yield from _compare(value, live.get(name, ABSENT), ours[key], (*path, key))
    if owned != len(ours) - ("." in ours):
        yield from (((*path, key), live.get(key[2:])) for key in ours if key != "." and key[2:] not in wanted)


def _compare_lists(wanted: list[Json], live: list[Json], ours: FieldSet, path: SetPath) -> Iterator[Doubt]:
    keys = [key for item in wanted if (key := fieldsets.key_of(item, ours))]
    live_items = [(key, item) for item in live if (key := fieldsets.key_of(item, ours))]
    is_one_to_one = len(wanted) == len(set(keys)) == len(ours) - ("." in ours)
    if not is_one_to_one or keys != [key for key, _ in live_items]:
        yield path, [live, ours]
        return
    for item, (key, live_item) in zip(wanted, live_items, strict=True):
        yield from _compare(item, live_item, ours[key], (*path, key))


def apply_changes(before: Manifest, after: Manifest) -> bool:
    """Whether a dry run changed our fields or which they are. What a webhook alone adds does not count."""
    old, new = fieldsets.our_fields(before), fieldsets.our_fields(after)
    if not old:
        return True
    values_stay = all(
        same(fieldsets.extract(before, fields), fieldsets.extract(after, fields)) for fields in (old, new)
    )
    return not (
        values_stay and same(_filled(fieldsets.extract(before, old)), _filled(fieldsets.extract(after, new)))
    )


def _filled(value: Json) -> Json:
    """Owning an empty map or list, or not, is no reason to write."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _filled(item)) not in ({}, [])}
    return [_filled(item) for item in value] if isinstance(value, list) else value
