"""The fields in which two versions of an object differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from reconciler.manifests.objects import Json, same
from reconciler.manifests.paths import FieldPath, Item

# The names of the fields that identify the items of the list at a path; empty if there are none.
ListKeys = Callable[[FieldPath], tuple[str, ...]]


class Edit(StrEnum):
    ADD = "add"
    REMOVE = "remove"
    REPLACE = "replace"
    REORDER = "reorder"


@dataclass(frozen=True)
class FieldChange:
    edit: Edit
    path: FieldPath
    before: Json = None
    after: Json = None
    # Who had set the value that is replaced or removed, if it was not us.
    managers: tuple[str, ...] = ()


def differences(
    before: Json, after: Json, list_keys: ListKeys, path: FieldPath = ()
) -> Iterator[FieldChange]:
    if same(before, after):
        return
    if isinstance(before, dict) and isinstance(after, dict):
        yield from _between_entries(before, after, list_keys, path)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _between_lists(before, after, list_keys, path)
    else:
        yield FieldChange(Edit.REPLACE, path, before, after)


def _between_entries(
    before: Json, after: Json, list_keys: ListKeys, path: FieldPath
) -> Iterator[FieldChange]:
    for step in before | after:
        if step not in after:
            yield FieldChange(Edit.REMOVE, (*path, step), before=before[step])
        elif step not in before:
            yield FieldChange(Edit.ADD, (*path, step), after=after[step])
        else:
            yield from differences(before[step], after[step], list_keys, (*path, step))


def _between_lists(
    before: list[Json], after: list[Json], list_keys: ListKeys, path: FieldPath
) -> Iterator[FieldChange]:
    for fields in (list_keys(path), ("name",)):
        old, new = _by_key(before, fields), _by_key(after, fields)
        if old is not None and new is not None:
            yield from _between_entries(old, new, list_keys, path)
            old_order, new_order = [str(k) for k in old if k in new], [str(k) for k in new if k in old]
            if old_order != new_order:
                yield FieldChange(Edit.REORDER, path, old_order, new_order)
            return
    if len(before) == len(after) and all(isinstance(item, dict) for item in before + after):
        yield from _between_entries(dict(enumerate(before)), dict(enumerate(after)), list_keys, path)
    else:
        yield FieldChange(Edit.REPLACE, path, before, after)


def _by_key(items: list[Json], fields: tuple[str, ...]) -> dict[Item, Json] | None:
    keyed = {Item.of(item, fields): item for item in items if isinstance(item, dict)}
    return keyed if len(keyed) == len(items) and Item() not in keyed else None
