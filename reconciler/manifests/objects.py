"""What identifies an object, and small helpers for objects held as plain dicts."""

import hashlib
import time
from datetime import datetime
from typing import Any, NamedTuple

import orjson

Json = Any
Manifest = dict[str, Any]
Schema = dict[str, Any]
# Namespace and name.
Key = tuple[str, str]
# Group and kind, which is the same in every version.
GroupKind = tuple[str, str]


class Kind(NamedTuple):
    api_version: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Kind":
        return cls(manifest["apiVersion"], manifest["kind"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.name

    def object_id(self, namespace: str, name: str) -> "ObjectId":
        return ObjectId(self.group, self.name, namespace, name)

    def __str__(self) -> str:
        return f"{self.name} ({self.api_version})"


class ObjectId(NamedTuple):
    """Identifies an object. It has no API version, as one object can be read in several."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "ObjectId":
        metadata = manifest["metadata"]
        group = manifest["apiVersion"].rpartition("/")[0]
        return cls(group, manifest["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def short(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.place}"


def dig(value: Json, *keys: str, default: Json = None) -> Json:
    """The value under `keys`, or `default` if it is missing or null."""
    for key in keys:
        if not isinstance(value, dict):
            return default
        value = value.get(key)
    return default if value is None else value


def annotation(manifest: Manifest, name: str) -> str | None:
    value: str | None = dig(manifest, "metadata", "annotations", name)
    return value


def condition(manifest: Manifest, type_: str) -> Manifest:
    """The condition of that type, or an empty dict."""
    conditions = dig(manifest, "status", "conditions")
    listed = conditions if isinstance(conditions, list) else []
    return next((item for item in listed if dig(item, "type") == type_), {})


def controller_of(manifest: Manifest) -> Manifest | None:
    references = manifest["metadata"].get("ownerReferences") or ()
    return next((reference for reference in references if reference.get("controller")), None)


def timestamp(seconds: float | None = None) -> str:
    """Now, unless a time is given."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def is_being_deleted(manifest: Manifest) -> bool:
    return bool(manifest["metadata"].get("deletionTimestamp"))


def clone(value: Json) -> Json:
    return orjson.loads(orjson.dumps(value))


def without_nulls(value: Json) -> Json:
    """A copy. A null in a map means the same as leaving the key out."""
    if isinstance(value, dict):
        return {
            key: item if type(item) is str else without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def clone_without_nulls(value: Json) -> Json:
    """`without_nulls` for what is known to be JSON. Few objects have a null, and a clone is much quicker."""
    text = orjson.dumps(value)
    return without_nulls(value) if b"null" in text else orjson.loads(text)


def canonical(value: Json) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def digest(value: Json) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def same(left: Json, right: Json) -> bool:
    """Equality as in JSON, where true is not 1."""
    if isinstance(left, dict):
        return (
            isinstance(right, dict)
            and left.keys() == right.keys()
            and all(same(value, right[key]) for key, value in left.items())
        )
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def seconds_at(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def seconds_since(timestamp: str) -> float:
    return time.time() - seconds_at(timestamp)
