"""Keeps the values of Secrets out of logs, events, status and diffs."""

import base64
import json
import re
from collections.abc import Iterable, Iterator

from reconciler.manifests.objects import Json, Kind, Manifest, dig, without_nulls

SECRET = Kind("v1", "Secret")
MASK = "(hidden)"
CHANGED = "(hidden, changed)"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Shorter values would match ordinary words and numbers all over other objects.
MIN_TRACKED_LENGTH = 6


def is_secret(manifest: Manifest) -> bool:
    return manifest.get("kind") == "Secret" and manifest.get("apiVersion") == "v1"


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(text: str) -> str:
    return base64.b64decode(text).decode(errors="replace")


def as_stored(manifest: Manifest) -> Manifest:
    """A copy. `stringData` is never stored, so a key that was applied through it could never be removed."""
    body: Manifest = without_nulls(manifest)
    text, data = body.get("stringData"), body.get("data", {})
    is_well_formed = (
        isinstance(text, dict) and isinstance(data, dict) and all(isinstance(v, str) for v in text.values())
    )
    if is_secret(body) and is_well_formed:
        body["data"] = data | {key: encode(value) for key, value in body.pop("stringData").items()}
    return body


class Redactor:
    """Hides the values of known Secrets wherever else they turn up, such as in an env var or an error."""

    def __init__(self, manifests: Iterable[Manifest | None] = ()) -> None:
        self._values: set[str] = set()
        self.learn(manifests)

    def learn(self, manifests: Iterable[Manifest | None]) -> None:
        for manifest in manifests:
            if manifest and is_secret(manifest):
                texts = [*_leaves(manifest.get("stringData")), *_decoded(_leaves(manifest.get("data")))]
                for text in texts:
                    if len(text) >= MIN_TRACKED_LENGTH:
                        self._values |= {text, text.strip(), encode(text), json.dumps(text)[1:-1]} - {""}

    def text(self, text: str) -> str:
        return str(self.value(text))

    def value(self, value: Json) -> Json:
        return _replace(value, dict.fromkeys(self._values, MASK)) if self._values else value

    def pair(self, before: Json, after: Json) -> tuple[Json, Json]:
        """Two versions of an object, either of them None. A hidden value that changed still differs."""
        before, after = _mask_own_values(before, None), _mask_own_values(after, before)
        if not self._values:
            return before, after
        old_text = "\0".join(_leaves(before))
        masks = {value: MASK if before is None or value in old_text else CHANGED for value in self._values}
        after = _replace(after, masks)
        return _hide_predecessors(self.value(before), after), after


def _mask_own_values(manifest: Manifest | None, earlier: Manifest | None) -> Manifest | None:
    if manifest is None or not is_secret(manifest):
        return manifest

    def mask(field: str, key: str, value: Json) -> str:
        return MASK if dig(earlier, field, key, default=value) == value else CHANGED

    return manifest | {
        field: {key: mask(field, key, item) for key, item in values.items()}
        if isinstance(values, dict)
        else MASK
        for field, values in manifest.items()
        if field not in ("apiVersion", "kind", "metadata", "type", "immutable")
    }


def _hide_predecessors(before: Json, after: Json) -> Json:
    """Where a secret value goes, what it replaces was one too, though no Secret may hold it any more."""
    if isinstance(before, dict) and isinstance(after, dict):
        return {key: _hide_predecessors(item, after.get(key)) for key, item in before.items()}
    if isinstance(before, list) and isinstance(after, list):
        by_name = {str(item["name"]): item for item in after if isinstance(item, dict) and "name" in item}
        by_place = dict(enumerate(after))
        return [
            _hide_predecessors(item, by_name.get(str(dig(item, "name")), by_place.get(at)))
            for at, item in enumerate(before)
        ]
    is_replaced = isinstance(before, str) and isinstance(after, str) and CHANGED in after
    return MASK if is_replaced and MASK not in before else before


def _replace(value: Json, masks: dict[str, str]) -> Json:
    if isinstance(value, dict):
        return {key: _replace(item, masks) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, masks) for item in value]
    if isinstance(value, str) and (found := [secret for secret in masks if secret in value]):
        longest_first = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
        return re.sub(longest_first, lambda match: masks[match[0]], value)
    return masks.get(str(value), value) if type(value) is int else value


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def _decoded(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield text
        try:
            yield decode(text)
        except ValueError:
            continue
