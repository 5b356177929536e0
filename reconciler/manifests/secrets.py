"""Keeps the values of Secrets out of logs, events, status and diffs."""

import base64
import json
import re
from collections.abc import Iterable, Iterator

from reconciler.manifests.objects import Json, Manifest, dig, without_nulls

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


def text_in(secret: Manifest | None, key: str) -> str:
    return decode(dig(secret, "data", key, default=""))


def as_stored(manifest: Manifest) -> Manifest:
    """A copy without nulls or `stringData`."""
    return move_string_data(without_nulls(manifest))


def move_string_data(body: Manifest) -> Manifest:
    """Into a Secret's `data`, where an apply can remove keys. It changes `body`."""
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
        # Too short to be masked inside other text.
        self._short_values: set[str] = set()
        self.learn(manifests)

    def learn(self, manifests: Iterable[Manifest | None]) -> None:
        for manifest in manifests:
            if manifest and is_secret(manifest):
                self.learn_texts(
                    [*_leaves(manifest.get("stringData")), *_decoded(_leaves(manifest.get("data")))]
                )

    def learn_texts(self, texts: Iterable[str]) -> None:
        for text in texts:
            if len(text.strip()) >= MIN_TRACKED_LENGTH:
                self._values |= {text, text.strip(), encode(text), json.dumps(text)[1:-1]}
            elif text:
                self._short_values |= {text, encode(text)}

    def learn_from(self, other: "Redactor") -> None:
        self._values |= other._values
        self._short_values |= other._short_values

    def secrets_within(self, value: Json) -> set[str]:
        """Those that are long enough to be masked."""
        return {found for text in _leaves(value) for found in self._secrets_in(text)}

    def follow(self, source: Json, result: Json) -> None:
        """Also hides `result` if it was derived from a secret value, as by `urlencode`."""
        if not self._values:
            return
        if isinstance(result, dict | list) and isinstance(source, str) and self._secrets_in(source):
            self.learn_texts([text for text in _leaves(result) if not self._secrets_in(text)])
        # A text that was only picked from a list or map is unchanged.
        elif isinstance(result, str) and result not in (texts := list(_texts(source))):
            values = {value.strip() for text in texts for value in self._secrets_in(text)}
            # One value may come through as it is while another does not, as a key of many lines in `indent`.
            if any(value not in result and json.dumps(value)[1:-1] not in result for value in values):
                self.learn_texts([result])

    def holds_a_secret(self, value: Json) -> bool:
        if not (self._values or self._short_values):
            return False
        return any(text in self._short_values or self.text(text) != text for text in _leaves(value))

    def text(self, text: str) -> str:
        values = sorted(self._secrets_in(text), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, values)), MASK, text) if values else text

    def value(self, value: Json) -> Json:
        if not self._values:
            return value
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if type(value) is int and str(value) in self._values:
            return MASK
        return self.text(value) if isinstance(value, str) else value

    def pair(self, before: Json, after: Json) -> tuple[Json, Json]:
        """Redacts two versions of an object (either may be None). Changed secrets still differ."""
        before, after = _mask_own_values(before, None), _mask_own_values(after, before)
        return self._pair(before, after) if self._values else (before, after)

    def _pair(self, before: Json, after: Json) -> tuple[Json, Json]:
        old, new = self.value(before), self.value(after)
        if before == after or new == after:
            return old, new
        if isinstance(before, dict | list) and type(before) is type(after):
            for left, right in _counterparts(before, after):
                old[left], new[right] = self._pair(before[left], after[right])
        elif isinstance(new, str) and before is not None:
            is_new_value = not self._secrets_in(str(after)) <= self._secrets_in(str(before))
            new = new.replace(MASK, CHANGED) if is_new_value or old == new else new
            # Hide the old value too: it was probably a secret, though no Secret holds it any more.
            old = MASK if old == before else old
        return old, new

    def _secrets_in(self, text: str) -> set[str]:
        return {value for value in self._values if value in text}


def _counterparts(before: Json, after: Json) -> list[tuple[Json, Json]]:
    if isinstance(before, dict):
        return [(key, key) for key in before if key in after]
    old, new = (
        {str(dig(item, "name", default=at)): at for at, item in enumerate(items)} for items in (before, after)
    )
    return [(old[name], new[name]) for name in old if name in new]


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


def _scalars(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None:
        yield value


def _leaves(value: Json) -> Iterator[str]:
    return map(str, _scalars(value))


def _texts(value: Json) -> Iterator[str]:
    return (item for item in _scalars(value) if isinstance(item, str))


def _decoded(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield text
        try:
            yield decode(text)
        except ValueError:
            continue
