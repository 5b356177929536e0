"""`patchable` in pack.yaml: the only fields that `spec.patches` may change."""

from collections.abc import Iterator, Sequence
from itertools import islice

from reconciler.manifests.objects import Json, Manifest, same
from reconciler.manifests.paths import FieldPath, Item, format_path, parse_path
from reconciler.manifests.problems import Problem
from reconciler.packs.definition import PatchRule

_ABSENT = object()
_MAX_NAMED = 3


def refused_patches(patches: Sequence[Manifest], rules: Sequence[PatchRule]) -> Iterator[Problem]:
    """Those that the pack allows on no object, whatever is rendered."""
    if not rules:
        yield Problem("this pack allows no patches: remove them", ("spec", "patches"))
        return
    kinds = dict.fromkeys(rule.kind for rule in rules)
    for index, patch in enumerate(patches):
        if patch["target"]["kind"] not in kinds:
            message = f"this pack allows patches only on {', '.join(kinds)}"
            yield Problem(message, ("spec", "patches", index, "target", "kind"))
        # They could carry a value from any field, such as a Secret's data, to one that may change.
        for number, operation in enumerate(patch.get("json", ())):
            if operation["op"] in ("move", "copy"):
                message = f"this pack limits patches, so it allows no {operation['op']}: use add or replace"
                yield Problem(message, ("spec", "patches", index, "json", number, "op"))


def changes_past_the_limit(
    before: Manifest, after: Json, rules: Sequence[PatchRule], resource_name: str
) -> Iterator[str]:
    """It checks the result, so replacing a parent does not get around the limit."""
    texts = [path for rule in rules if rule.covers(before, resource_name) for path in rule.paths]
    if changed := list(islice(_changed(before, after, list(map(parse_path, texts)), ()), _MAX_NAMED)):
        allowed = f"only {', '.join(texts)}" if texts else "nothing in this object"
        places = ", ".join(format_path(path) or "the whole object" for path in changed)
        yield f"this pack lets a patch change {allowed}, and this one changes {places}"


def _changed(before: Json, after: Json, allowed: Sequence[FieldPath], at: FieldPath) -> Iterator[FieldPath]:
    """What differs besides the allowed fields, whose paths start here. Their parents may be created."""
    if () in allowed or same(before, after):
        return
    if before is _ABSENT and after and isinstance(after, dict | list):
        before = type(after)()
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            below = [path[1:] for path in allowed if path[0] == key]
            yield from _changed(before.get(key, _ABSENT), after.get(key, _ABSENT), below, (*at, key))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _changed_items(before, after, allowed, at)
    else:
        yield at


def _changed_items(
    before: list[Json], after: list[Json], allowed: Sequence[FieldPath], at: FieldPath
) -> Iterator[FieldPath]:
    """An item that is allowed as a whole may come and go. The others keep their number and order."""

    def below(index: int, item: Json) -> list[FieldPath]:
        return [
            path[1:]
            for path in allowed
            if path[0] == index or (isinstance(path[0], Item) and path[0].matches(item))
        ]

    old, new = ([pair for pair in enumerate(items) if () not in below(*pair)] for items in (before, after))
    if len(old) != len(new):
        yield at
        return
    for (index, was), (new_index, now) in zip(old, new, strict=True):
        # A renamed item must not take on what is allowed under its new name.
        in_both = [path for path in below(index, was) if path in below(new_index, now)]
        step = Item.of(was, ("name",)) if isinstance(was, dict) and "name" in was else index
        yield from _changed(was, now, in_both, (*at, step))
