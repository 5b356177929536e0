"""Merge patches, which merge lists by their Kubernetes keys and delete with `$patch: delete`."""

from reconciler.manifests.objects import Json, Schema, canonical, dig
from reconciler.manifests.paths import FieldPath, Item, format_path
from reconciler.manifests.schemas.catalog import MERGE_KEY
from reconciler.manifests.schemas.validation import LIST_KEYS, LIST_TYPE, field_schema

DIRECTIVE = "$patch"


class MergeError(Exception):
    def __init__(self, path: FieldPath, message: str) -> None:
        super().__init__(f"{format_path(path)}: {message}" if path else message)


def _directive(patch: Json, path: FieldPath) -> str | None:
    directive = patch.get(DIRECTIVE) if isinstance(patch, dict) else None
    if directive not in (None, "delete", "replace"):
        raise MergeError(path, f"{DIRECTIVE} must be delete or replace")
    return directive


def merge(target: Json, patch: Json, schema: Schema, path: FieldPath = ()) -> Json:
    """Returns `target` with the patch merged in. Changes neither argument."""
    if isinstance(patch, list):
        return _merge_lists(target if isinstance(target, list) else [], patch, schema, path)
    if not isinstance(patch, dict):
        return patch
    directive = _directive(patch, path)
    if directive == "delete":
        raise MergeError(path, "only a field, or an item of a list that has keys, can be deleted")
    result = dict(target) if isinstance(target, dict) and directive is None else {}
    for name, value in patch.items():
        if name == DIRECTIVE:
            continue
        if _directive(value, (*path, name)) != "delete":
            result[name] = merge(result.get(name), value, field_schema(schema, name) or {}, (*path, name))
        elif result.pop(name, None) is None:
            raise MergeError((*path, name), "there is nothing to delete: check the name")
    return result


def _key_fields(items: list[Json], schema: Schema) -> tuple[str, ...]:
    """Without a schema, as for other projects' kinds, items that all have a name go by it."""
    if "items" not in schema:
        return ("name",) if all(dig(item, "name") is not None for item in items) else ()
    return tuple(schema.get(LIST_KEYS) or filter(None, [schema.get(MERGE_KEY)]))


def _merge_lists(target: list[Json], patch: list[Json], schema: Schema, path: FieldPath) -> list[Json]:
    items = [item for item in patch if item != {DIRECTIVE: "replace"}]
    result = list(target) if len(items) == len(patch) else []
    fields, item_schema = _key_fields(target + items, schema), schema.get("items", {})
    if schema.get(LIST_TYPE) == "set":
        return list({canonical(item): item for item in result + items}.values())
    if not fields:
        return [merge(None, item, item_schema, (*path, index)) for index, item in enumerate(items)]

    def key(item: Json) -> list[Json]:
        return [
            dig(item, field, default=dig(item_schema, "properties", field, "default")) for field in fields
        ]

    for item in items:
        if key(item)[0] is None:
            raise MergeError(path, f"each item needs its {fields[0]}, which says which item it changes")
        place = (*path, Item.of(item, fields))
        index = next((at for at, other in enumerate(result) if key(other) == key(item)), len(result))
        if _directive(item, place) != "delete":
            result[index : index + 1] = [merge(next(iter(result[index:]), None), item, item_schema, place)]
        elif index < len(result):
            del result[index]
        else:
            raise MergeError(place, "there is nothing to delete: check the name")
    return result
