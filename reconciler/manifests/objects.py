"""What identifies an object, and small helpers for objects held as plain dicts."""

import hashlib
from typing import Any, NamedTuple

import orjson

Json = Any
Manifest = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Kind":
        return cls(manifest["apiVersion"], manifest["kind"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.name} ({self.api_version})"


class ObjectId(NamedTuple):
    """Has no version: the same object can be read in any that its group serves."""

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
    def short(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.place}"


def dig(value: Json, *keys: str, default: Json = None) -> Json:
    """The value under `keys`, or `default` where the way there ends or leads to null."""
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
