"""Reads and checks pack.yaml."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from reconciler.manifests.documents import Document, parse_settings
from reconciler.manifests.objects import dig
from reconciler.manifests.problems import Problem, raise_errors
from reconciler.manifests.schema import Schema, validate, with_defaults
from reconciler.packs.schema_check import SCHEMA_OF_SCHEMAS, check_schema, walk
from reconciler.packs.status_schema import STATUS_FIELDS


@cache
def pack_format() -> Schema:
    file = Path(__file__).with_name("pack_format.yaml")
    schema: Schema = parse_settings(file.read_bytes(), file.name).value
    for field, _ in list(walk(schema, ())):
        if field.pop("x-schema", False):
            field.update(SCHEMA_OF_SCHEMAS)
    return schema


def read_definition(document: Document) -> dict[str, Any]:
    definition: dict[str, Any] = with_defaults(document.value, pack_format())
    raise_errors(map(document.locate, validate(definition, pack_format())))
    raise_errors(map(document.locate, _check(definition)))
    return definition


def _check(definition: dict[str, Any]) -> Iterator[Problem]:
    for key in ("schema", "statusSchema"):
        yield from check_schema(definition[key], (key,))
    name_limits = dig(definition, "resource", "name", default={})
    yield from check_schema({"type": "object", **name_limits}, ("resource", "name"))
    for name in definition["statusSchema"].get("properties", {}).keys() & STATUS_FIELDS:
        yield Problem("the reconciler fills this field: rename yours", ("statusSchema", "properties", name))
