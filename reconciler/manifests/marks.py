"""The annotations with which a template says how an object is to be treated."""

import re
from collections.abc import Iterator
from functools import lru_cache

from reconciler.manifests import names
from reconciler.manifests.objects import Json, Manifest, annotation
from reconciler.manifests.paths import FieldPath, parse_path
from reconciler.manifests.problems import Problem, did_you_mean

_SWITCHES = (names.KEEP, names.RECREATE, names.RUN_ONCE, names.ON_DELETE)
MARKS = (*_SWITCHES, names.LEAVE, names.WAVE)


def is_set(manifest: Manifest, switch: str) -> bool:
    return annotation(manifest, switch) == "true"


def wave(manifest: Manifest) -> int:
    return int(annotation(manifest, names.WAVE) or 0)


def left_to_others(manifest: Manifest) -> tuple[FieldPath, ...]:
    return _parse_paths(annotation(manifest, names.LEAVE) or "")


@lru_cache(maxsize=256)
def _parse_paths(text: str) -> tuple[FieldPath, ...]:
    return tuple(map(parse_path, text.split()))


def check_marks(annotations: dict[str, Json]) -> Iterator[Problem]:
    for key, value in annotations.items():
        if key.startswith(names.PREFIX) and value is not None and (message := _mistake(key, value)):
            yield Problem(message, ("metadata", "annotations", key))


def _mistake(key: str, value: Json) -> str | None:
    if key in _SWITCHES or key in (names.PAUSED, names.ADOPT, names.SKIP_CLEAN_UP):
        return None if value in ("true", "false") else 'must be "true" or "false", in quotes'
    if key in (names.REQUEST, names.RETRY, names.CONFIG_DIGEST):
        return None if isinstance(value, str) else "must be a string: put it in quotes"
    if key == names.READABLE_BY:
        return None if isinstance(value, str) else "must be a string of namespaces with commas between them"
    if key not in MARKS:
        known = [mark.removeprefix(names.PREFIX) for mark in MARKS]
        hint = did_you_mean(key.removeprefix(names.PREFIX), known) or f"; known: {', '.join(known)}"
        return f"unknown annotation{hint}"
    if key == names.WAVE:
        return (
            None
            if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,9}", value)
            else "must be an integer, in quotes"
        )
    if not isinstance(value, str):
        return "must be a string of field paths with spaces between them"
    try:
        paths = _parse_paths(value)
    except ValueError as error:
        return str(error)
    for path in paths:
        is_ours = path[0] in ("apiVersion", "kind") or str(path[-1]).startswith(names.PREFIX)
        if is_ours or (path[0] == "metadata" and len(path) < 3):
            return "cannot leave an object's identity or all its labels to others: name single fields"
    return None
