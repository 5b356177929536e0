"""Removes from a predicted object what the server says cannot stand beside the rendered fields.

Examples are a defaulted `rollingUpdate` once the type is `Recreate`, and a port whose number was edited
while its name was kept. Nothing that the template renders is ever removed.
"""

from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Json, Manifest, clone
from reconciler.manifests.paths import FieldPath, parse_path, remove, select
from reconciler.plan import fieldsets
from reconciler.plan.fieldsets import ABSENT

_ABOUT_THE_FIELD_ITSELF = ("FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")


def without_clashes(error: ApiError, body: Manifest, predicted: Manifest) -> Manifest:
    result: Manifest = clone(predicted)
    for cause in error.causes:
        try:
            path = parse_path(cause.field)
        except ValueError:
            continue
        if path[0] in ("metadata", "status") or not isinstance(path[-1], str):
            continue
        if cause.reason == "FieldValueDuplicate":
            _remove_duplicates(body, result, path[:-2], path[-1])
        elif cause.reason in _ABOUT_THE_FIELD_ITSELF and (culprit := _removable(body, result, path)):
            remove(result, culprit)
    return result


def _remove_duplicates(body: Manifest, predicted: Manifest, list_path: FieldPath, field: str) -> None:
    rendered = _rendered_at(body, predicted, list_path)
    for _, items in select(predicted, list_path):
        if isinstance(rendered, list) and all(isinstance(item, dict) for item in items):
            taken = [item[field] for item in rendered if field in item]
            items[:] = [
                item
                for item in items
                if item.get(field) not in taken or _counterpart(rendered, item) is not ABSENT
            ]


def _removable(body: Manifest, predicted: Manifest, path: FieldPath) -> FieldPath | None:
    """The path to remove: the field, or a list item that we dropped. Never another manager's item."""
    for count, step in enumerate(path, 1):
        if isinstance(step, int) and _rendered_at(body, predicted, path[:count]) is ABSENT:
            was_ours = fieldsets.set_path(predicted, fieldsets.our_fields(predicted), path[:count])
            return path[:count] if was_ours and was_ours[-1][0] == "k" else None
    # The server may name a field that is missing from what remains of its parent.
    while path and not any(select(predicted, path)):
        path = path[:-1]
    return path if _rendered_at(body, predicted, path) is ABSENT else None


def _rendered_at(body: Json, predicted: Json, path: FieldPath) -> Json:
    for step in path:
        predicted = next((value for _, value in select(predicted, (step,))), ABSENT)
        if isinstance(step, str):
            body = body.get(step, ABSENT) if isinstance(body, dict) else ABSENT
        else:
            body = _counterpart(body, predicted) if isinstance(body, list) else ABSENT
    return body


def _counterpart(rendered: list[Json], item: Json) -> Json:
    def is_part(part: Json) -> bool:
        if not (isinstance(part, dict) and isinstance(item, dict)):
            return bool(part == item)
        return all(
            item.get(key) == value for key, value in part.items() if not isinstance(value, dict | list)
        )

    return next(filter(is_part, rendered), ABSENT)
