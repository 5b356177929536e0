"""Gives each unstable field of a chart the value that it has in the cluster, so that it never changes."""

import base64
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import orjson

from reconciler.manifests import names
from reconciler.manifests.kinds import CONFIG_MAP, SECRET
from reconciler.manifests.objects import Json, Kind, Manifest, ObjectId, annotation, dig, digest
from reconciler.manifests.paths import FieldPath, Item, Step, select
from reconciler.manifests.secrets import MIN_TRACKED_LENGTH, is_secret
from reconciler.packs.charts.output import ChartObject
from reconciler.packs.render.functions import PLACEHOLDER

_POD_ANNOTATIONS = ("template", "metadata", "annotations")
_CHECKSUM = re.compile(r"[0-9a-f]{32,}")


@dataclass(eq=False, repr=False)
class Field:
    """An unstable field. Its values are the bytes that they stand for, so a Secret's are decoded."""

    item: ChartObject
    path: FieldPath
    first: bytes
    second: bytes
    # In the cluster, if it is there.
    stored: bytes | None = None
    # It only repeats or embeds other unstable fields, so the rest of it follows the chart.
    is_derived: bool = False

    @property
    def is_in_secret(self) -> bool:
        return is_secret(self.item.manifest) and self.path[0] in ("data", "stringData")

    @property
    def is_checksum(self) -> bool:
        return self.path[-4:-1] == _POD_ANNOTATIONS and bool(
            _CHECKSUM.fullmatch(self.first.decode("latin-1"))
        )

    @cached_property
    def place(self) -> FieldPath:
        """Its path, with each list item by its name, or as any item: the spec may move them."""
        steps: list[Step] = []
        value: Any = self.item.manifest
        for step in self.path:
            name = dig(value[step], "name") if isinstance(step, int) else None
            is_named = isinstance(name, str) and not any(
                other.path == (*self.path[: len(steps) + 1], "name") for other in self.item.unstable
            )
            steps.append(step if isinstance(step, str) else Item((("name", str(name)),) * is_named))
            value = value[step]
        return tuple(steps)

    def put(self, content: bytes) -> None:
        parent = _at(self.item.manifest, self.path[:-1])
        if not isinstance(parent[self.path[-1]], str):
            parent[self.path[-1]] = orjson.loads(content)
        elif _is_encoded(self.item.manifest, self.path):
            parent[self.path[-1]] = base64.b64encode(content).decode()
        else:
            parent[self.path[-1]] = content.decode(errors="replace")


def keep_first_values(
    objects: Sequence[ChartObject], existing: Mapping[ObjectId, Manifest], *, has_cluster: bool
) -> list[Field]:
    """Changes the objects. Without a cluster to store it in, a new value is a placeholder."""
    fields = [field for item in objects for field in _fields(item, existing.get(ObjectId.of(item.manifest)))]
    # The fields that stand for themselves, with their values. A password comes before a URL that holds it.
    kept: dict[Field, bytes] = {}
    for field in sorted(fields, key=lambda each: (len(each.first), not each.is_in_secret, not each.stored)):
        first, second = field.first, field.second
        for source, value in reversed(kept.items()):
            if len(source.first) >= MIN_TRACKED_LENGTH:
                first, second = _replace(first, source.first, value), _replace(second, source.second, value)
        # Two Secrets that began with one password may have been given their own since.
        is_own = field.is_in_secret and field.stored and any(field.first == each.first for each in kept)
        field.is_derived = first == second and not is_own
        if not field.is_derived:
            new = field.first if has_cluster else _placeholder(field)
            first = kept[field] = field.stored or _embedded(field, fields) or new
        field.put(first)
    for item in objects:
        _follow_config(item, fields, existing.get(ObjectId.of(item.manifest)))
    return fields


def _fields(item: ChartObject, live: Manifest | None) -> Iterator[Field]:
    manifest, taken = item.manifest, set[FieldPath]()
    for path, other in item.unstable:
        field = Field(
            item, path, _content(manifest, path, _at(manifest, path)), _content(manifest, path, other)
        )
        place = ("data", *path[1:]) if field.is_in_secret else field.place
        found = {
            at: _content(manifest, at, value)
            for at, value in select(live, place)
            if type(value) is type(other) and at not in taken
        }
        if Item() in place:
            found = _likely_items(field, found)
        if found:
            at, content = next(iter(found.items()))
            taken.add(at)
            field.stored = content or None
        yield field


def _likely_items(field: Field, found: dict[FieldPath, bytes]) -> dict[FieldPath, bytes]:
    """Among list items that have no names, such as a container's arguments, those that may be this one."""
    manifest, unstable = field.item.manifest, {each.path for each in field.item.unstable}
    stable = {
        _content(manifest, at, value) for at, value in select(manifest, field.place) if at not in unstable
    }
    # Such as --token=, without what two random texts share by chance.
    prefix = re.sub(rb"[A-Za-z0-9]*\Z", b"", os.path.commonprefix([field.first, field.second]) or b"")  # noqa: RUF071
    likely = [(at, value) for at, value in found.items() if value not in stable and value.startswith(prefix)]
    return dict(sorted(likely, key=lambda pair: len(pair[1]) != len(field.first)))


def _embedded(field: Field, fields: Sequence[Field]) -> bytes | None:
    """The value that a Secret has stored as part of a longer one, as when a chart adds a key for it."""
    for other in fields if len(field.first) >= MIN_TRACKED_LENGTH else ():
        if other.is_in_secret and other.stored and field.first in other.first:
            parts = map(re.escape, other.first.split(field.first))
            if match := re.fullmatch(rb"(.+?)".join(parts), other.stored, re.DOTALL):
                return match[1]
    return None


def _follow_config(item: ChartObject, fields: Sequence[Field], live: Manifest | None) -> None:
    """A kept checksum would never restart the pods, so it is renewed when what it covers really changes.

    It is unstable because some Secret or ConfigMap is. An annotation on the workload has their digest.
    """
    checksums = [field for field in fields if field.item is item and field.is_checksum]
    if not checksums:
        return
    pod = orjson.dumps(_at(item.manifest, checksums[0].path[:-3]))
    covered = {
        field.item.short: [field.item.manifest.get(key) for key in ("data", "stringData", "binaryData")]
        for field in fields
        if Kind.of(field.item.manifest) in (SECRET, CONFIG_MAP)
        and orjson.dumps(field.item.manifest["metadata"]["name"]) in pod
    }
    if not covered:
        return
    now, before = digest(covered), live and annotation(live, names.CONFIG_DIGEST)
    item.manifest["metadata"].setdefault("annotations", {})[names.CONFIG_DIGEST] = now
    for field in checksums:
        field.is_derived = True
        if not field.stored or (before and before != now):
            field.put(now.encode())


def _replace(content: bytes, old: bytes, new: bytes) -> bytes:
    return content.replace(old, new).replace(base64.b64encode(old), base64.b64encode(new))


def _placeholder(field: Field) -> bytes:
    """One that the field's type allows."""
    value = _at(field.item.manifest, field.path)
    if not isinstance(value, str):
        return orjson.dumps(type(value)(1))
    is_label = any(step in ("labels", "matchLabels", "selector") for step in field.path)
    return (PLACEHOLDER.strip("()") if is_label else PLACEHOLDER).encode()


def _is_encoded(manifest: Manifest, path: FieldPath) -> bool:
    return path[0] == ("data" if is_secret(manifest) else "binaryData") or path[-1] == "caBundle"


def _content(manifest: Manifest, path: FieldPath, value: Json) -> bytes:
    if not isinstance(value, str):
        return orjson.dumps(value)
    try:
        return base64.b64decode(value) if _is_encoded(manifest, path) else value.encode()
    except ValueError:
        return value.encode()


def _at(manifest: Manifest, path: FieldPath) -> Any:
    value: Any = manifest
    return reduce(getitem, path, value)
