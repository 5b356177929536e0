"""Finds what keeps us from being certain that an apply would change nothing.

The server's defaulting is not rebuilt here. Whatever is in doubt is left to a dry run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from reconciler.manifests.objects import Json, Kind, Manifest, digest, same
from reconciler.manifests.schemas.catalog import is_builtin
from reconciler.plan import fieldsets
from reconciler.plan.fieldsets import ABSENT, FieldSet, SetPath
from reconciler.plan.manual import Strays, entries_with_possible_strays, find_strays

# A field that an apply might change, and its live state. A cached dry run holds while both stay the same.
Doubt = tuple[SetPath, Json]


@dataclass(frozen=True)
class NeedsDryRun:
    # Stays the same until the body, or a live field that is in doubt, changes.
    fingerprint: str
    strays: Strays


def assess(body: Manifest, live: Manifest, *, keep_manual_additions: bool = False) -> NeedsDryRun | None:
    """Judges a live object from the cache alone. None if an apply would certainly change nothing."""
    ours, strays = fieldsets.our_fields(live), Strays()
    if entries_with_possible_strays(live):
        keyed = fieldsets.with_key_defaults(body, ours)
        strays = find_strays(keyed, live, with_additions=not keep_manual_additions)
    in_doubt = doubts(body, live, ours)
    if not in_doubt and not strays:
        return None
    return NeedsDryRun(digest([body, in_doubt, sorted(strays)]), strays)


def doubts(body: Manifest, live: Manifest, ours: FieldSet) -> list[Doubt]:
    """The fields whose value or ownership in `live` is not plainly what `body` asks for."""
    # apiVersion, kind, name and namespace have no field manager, so they are left out.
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
    return not values_stay or _worth_owning(before) != _worth_owning(after)


def _worth_owning(live: Manifest) -> set[SetPath]:
    """Our non-empty leaf fields. Gaining or losing any other field is no reason to write."""
    everyones = fieldsets.all_fields(live)
    paths = set()
    for path in fieldsets.to_paths(fieldsets.our_fields(live)):
        value, fields = live, everyones
        for key in path:
            value, fields = fieldsets.child(value, key), fields[key]
        if not fields and value not in (ABSENT, {}, []):
            paths.add(path)
    return paths


def loses_emptied_value(before: Manifest, after: Manifest) -> bool:
    """An apply that empties a map or list can leave null, or nothing, in its place.

    To a built-in kind that is the same thing.
    """
    if is_builtin(Kind.of(after)):
        return False
    for path in fieldsets.to_paths(fieldsets.our_fields(after)):
        old, new = (reduce(fieldsets.child, path, version) for version in (before, after))
        if new is None or (new is ABSENT and isinstance(old, dict) and old):
            return True
    return False
