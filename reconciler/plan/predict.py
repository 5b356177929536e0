"""What an apply would store if it also removed the strays, before defaulting and admission."""

from reconciler.manifests.objects import Json, Manifest, clone
from reconciler.plan import fieldsets
from reconciler.plan.fieldsets import ABSENT, FieldSet
from reconciler.plan.manual import Strays, entries_without


def predict(body: Manifest, live: Manifest, strays: Strays = frozenset()) -> Manifest:
    entries = entries_without(live, strays)
    ours = fieldsets.to_tree(strays.union(fieldsets.to_paths(fieldsets.our_fields(live))))
    others = (entry.get("fieldsV1") or {} for entry in entries if not fieldsets.is_ours(entry))
    theirs = fieldsets.to_tree(path for fields in others for path in fieldsets.to_paths(fields))
    result: Manifest = clone(_merge(body, live, ours, theirs))
    # The server takes an empty list for "no change", and one empty entry for "none".
    result["metadata"]["managedFields"] = entries or [{}]
    return result


def _merge(wanted: Json, live: Json, ours: FieldSet | None, theirs: FieldSet | None) -> Json:
    """`wanted` may be ABSENT. A field set is None where its managers own nothing."""
    if wanted is ABSENT:
        if ours is None:
            return live
        if theirs is None and (not ours or "." in ours or isinstance(live, list)):
            return ABSENT
    if not isinstance(live, dict | list) or (not ours and not theirs and (ours, theirs) != (None, None)):
        return live if wanted is ABSENT else wanted
    if isinstance(live, dict) and (wanted is ABSENT or isinstance(wanted, dict)):
        merged = _merge_maps({} if wanted is ABSENT else wanted, live, ours or {}, theirs or {})
    elif isinstance(live, list) and (ours or theirs) and (wanted is ABSENT or isinstance(wanted, list)):
        merged = _merge_lists([] if wanted is ABSENT else wanted, live, ours or {}, theirs or {})
    else:
        return wanted
    return ABSENT if wanted is ABSENT and theirs is None else merged


def _merge_maps(wanted: Manifest, live: Manifest, ours: FieldSet, theirs: FieldSet) -> Json:
    merged = (
        (name, _merge(wanted.get(name, ABSENT), value, ours.get(f"f:{name}"), theirs.get(f"f:{name}")))
        for name, value in live.items()
    )
    return wanted | {name: value for name, value in merged if value is not ABSENT}


def _merge_lists(wanted: list[Json], live: list[Json], ours: FieldSet, theirs: FieldSet) -> Json:
    result = list(wanted)
    position = 0
    for item in live:
        key = fieldsets.key_of(item, ours | theirs) or ""
        index = next((at for at, other in enumerate(result) if key and fieldsets.matches(other, key)), None)
        if index is not None:
            result[index] = _merge(result[index], item, ours.get(key), theirs.get(key))
            position = index + 1
        elif key in ours and "." not in theirs.get(key, {}) and theirs.get(key) != {}:
            continue  # owning a field of an item does not keep the item
        elif (kept := _merge(ABSENT, item, ours.get(key), theirs.get(key))) is not ABSENT:
            identity = {name: item[name] for name in fieldsets.key_fields(ours | theirs) if name in item}
            result.insert(position, identity | kept if identity else kept)
            position += 1
    return result
