"""The schemas of kinds: the built-in ones, which the package ships, and those of CRDs that are added."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from reconciler.manifests.objects import Json, Kind, Manifest, Schema, dig, without_nulls
from reconciler.manifests.paths import FieldPath, Item
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.validation import (
    LIST_KEYS,
    PRESERVE_UNKNOWN,
    field_schema,
    validate,
    with_defaults,
)

BUILTIN_FILE = Path(__file__).with_name("builtin_schemas.json")
MERGE_KEY = "x-kubernetes-patch-merge-key"
# The published `required` is stricter than the server, so it is kept under a name that nothing enforces.
REQUIRED = "x-required"
_METADATA_TYPE = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"


@cache
def builtin() -> dict[str, Any]:
    tables: dict[str, Any] = orjson.loads(BUILTIN_FILE.read_bytes())
    return tables


_linked: dict[str, Schema] = {}


def builtin_type(name: str) -> Schema:
    """A built-in type's schema with its references resolved, so it may contain itself."""
    if name not in _linked:
        source = builtin()["types"][name]
        # Registered before its fields are linked, which ends the recursion.
        linked = _linked[name] = source | ({"properties": {}} if "properties" in source else {})
        for field, schema in source.get("properties", {}).items():
            linked["properties"][field] = _link(schema)
    return _linked[name]


def _link(schema: Schema) -> Schema:
    own: Schema = {
        key: _link(value) if key in ("items", "additionalProperties") else value
        for key, value in schema.items()
    }
    return builtin_type(own.pop("$ref")) | own if "$ref" in own else own


def _builtin_entry(kind: Kind) -> Json:
    return builtin()["kinds"].get(f"{kind.api_version}/{kind.name}")


def is_builtin(kind: Kind) -> bool:
    return _builtin_entry(kind) is not None


class Catalog:
    def __init__(self) -> None:
        self._custom: dict[Kind, tuple[Schema, bool]] = {}
        self._plurals: dict[tuple[str, str], str | None] = {}

    def add_crd(self, crd: Manifest) -> None:
        spec = crd["spec"]
        self._plurals[spec["group"], spec["names"]["kind"]] = spec["names"].get("plural")
        for version in spec["versions"]:
            schema = _with_metadata(
                dig(version, "schema", "openAPIV3Schema", default={PRESERVE_UNKNOWN: True})
            )
            kind = Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
            self._custom[kind] = (schema, spec["scope"] == "Namespaced")

    def schema(self, kind: Kind) -> Schema:
        """The kind's schema. For an unknown kind, it checks only the metadata."""
        if entry := _builtin_entry(kind):
            return builtin_type(entry["$ref"])
        return self._custom[kind][0] if kind in self._custom else _with_metadata({PRESERVE_UNKNOWN: True})

    def is_namespaced(self, kind: Kind) -> bool | None:
        if entry := _builtin_entry(kind):
            return bool(entry["namespaced"])
        return self._custom[kind][1] if kind in self._custom else None

    def plural(self, kind: Kind) -> str | None:
        entry = _builtin_entry(kind)
        return entry["plural"] if entry else self._plurals.get(kind.group_kind)

    def check(self, manifest: Manifest) -> Iterator[Problem]:
        kind = Kind.of(manifest)
        schema = self.schema(kind)
        if kind not in self._custom:
            # Nearly every object is valid as it is, and then need not be copied.
            return validate(without_nulls(manifest), schema) if any(validate(manifest, schema)) else iter(())
        value = with_defaults(without_nulls(manifest), schema)
        return iter(list(validate(value, schema)) or cel.check_rules(value, schema))

    def list_keys(self, kind: Kind, path: FieldPath) -> tuple[str, ...]:
        schema = self.schema(kind)
        for step in path:
            schema = (
                schema.get("items") if isinstance(step, int | Item) else field_schema(schema, step)
            ) or {}
        return tuple(schema.get(LIST_KEYS, ()))


def _with_metadata(schema: Schema) -> Schema:
    envelope = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": builtin_type(_METADATA_TYPE),
    }
    return schema | {"properties": schema.get("properties", {}) | envelope}
